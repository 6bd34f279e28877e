# Arguments: a CSV file of answers with a field of weights, and the number of axes.
suppressMessages({library(FactoMineR); library(jsonlite)})
source("benchmarks/r/timing.R")
arguments <- commandArgs(trailingOnly = TRUE)
survey <- read.csv(arguments[1], stringsAsFactors = TRUE)
weights <- survey$weight
answers <- survey[names(survey) != "weight"]
# Finding the rare categories is not timed here, as it is on the other side.
shares <- unlist(lapply(answers, function(answer) tapply(weights, answer, sum))) / sum(weights)
passive <- unname(which(shares < 0.05))
seconds <- seconds_for(
  fit <- MCA(answers, ncp = as.integer(arguments[2]), row.w = weights, excl = passive, graph = FALSE)
)
cat(toJSON(list(
  seconds = seconds, version = as.character(packageVersion("FactoMineR")),
  eigenvalues = fit$eig[seq_len(as.integer(arguments[2])), 1]
), auto_unbox = TRUE, digits = NA), "\n")
