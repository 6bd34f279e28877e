# Arguments: a Matrix Market file of counts, the number of axes, and the bound on the columns.
suppressMessages({library(PMA); library(jsonlite)})
source("benchmarks/r/timing.R")
arguments <- commandArgs(trailingOnly = TRUE)
lines <- read.table(arguments[1], comment.char = "%")
shares <- matrix(0, lines[1, 1], lines[1, 2])
shares[as.matrix(lines[-1, 1:2])] <- lines[-1, 3] / sum(lines[-1, 3])
expected <- outer(rowSums(shares), colSums(shares))
x <- (shares - expected) / sqrt(expected)
seconds <- seconds_for(
  fit <- PMD(
    x, type = "standard", sumabs = NULL, sumabsu = sqrt(nrow(x)),
    sumabsv = as.numeric(arguments[3]), K = as.integer(arguments[2]), center = FALSE, trace = FALSE
  )
)
cat(toJSON(list(
  seconds = seconds, version = as.character(packageVersion("PMA")), values = fit$d
), auto_unbox = TRUE, digits = NA), "\n")
