# Arguments: a Matrix Market file of counts, and the number of axes.
suppressMessages({library(irlba); library(Matrix); library(jsonlite)})
source("benchmarks/r/timing.R")
arguments <- commandArgs(trailingOnly = TRUE)
counts <- as(readMM(arguments[1]), "CsparseMatrix")
analyse <- function() {
  rows <- rowSums(counts)
  columns <- colSums(counts)
  scaled <- Diagonal(x = 1 / sqrt(rows)) %*% counts %*% Diagonal(x = 1 / sqrt(columns))
  # Left uncentred, so that irlba stays in its C code. The first axis is the trivial one.
  fit <- irlba(scaled, nv = as.integer(arguments[2]) + 1)
  list(
    eigenvalues = fit$d[-1]^2,
    rows = sweep(fit$u, 2, fit$d, "*") / sqrt(rows / sum(rows)),
    columns = sweep(fit$v, 2, fit$d, "*") / sqrt(columns / sum(columns))
  )
}
set.seed(0)
invisible(analyse())
seconds <- seconds_for(fit <- analyse())
cat(toJSON(list(
  seconds = seconds, version = as.character(packageVersion("irlba")), eigenvalues = fit$eigenvalues
), auto_unbox = TRUE, digits = NA), "\n")
