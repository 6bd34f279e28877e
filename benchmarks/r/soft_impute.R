# Arguments: a Matrix Market file, the penalty and the rank cap.
suppressMessages({library(softImpute); library(Matrix); library(jsonlite)})
source("benchmarks/r/timing.R")
arguments <- commandArgs(trailingOnly = TRUE)
cells <- as(readMM(arguments[1]), "TsparseMatrix")
penalty <- as.numeric(arguments[2])
x <- Incomplete(cells@i + 1, cells@j + 1, cells@x)
set.seed(0)
seconds <- seconds_for(
  fit <- softImpute(x, rank.max = as.integer(arguments[3]), lambda = penalty, type = "als")
)
errors <- cells@x - impute(fit, cells@i + 1, cells@j + 1)
cat(toJSON(list(
  seconds = seconds, version = as.character(packageVersion("softImpute")),
  objective = sum(errors^2) / 2 + penalty * sum(fit$d)
), auto_unbox = TRUE, digits = NA), "\n")
