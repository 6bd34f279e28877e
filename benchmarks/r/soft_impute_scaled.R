# Arguments: a CSV matrix with holes, and the same with the hidden cells put back.
# It scales the columns, and gives the error on the hidden cells at each of twelve penalties.
suppressMessages({library(softImpute); library(jsonlite)})
arguments <- commandArgs(trailingOnly = TRUE)
x <- as.matrix(read.csv(arguments[1]))
truth <- as.matrix(read.csv(arguments[2]))
hidden <- is.na(x) & !is.na(truth)
means <- colMeans(x, na.rm = TRUE)
spreads <- apply(x, 2, sd, na.rm = TRUE)
scaled <- scale(x, means, spreads)
errors <- c()
fit <- NULL
seconds <- system.time(
  for (penalty in lambda0(scaled) * 0.7^(1:12)) {
    fit <- softImpute(scaled, rank.max = ncol(x) - 1, lambda = penalty, type = "svd", warm.start = fit)
    filled <- t(t(fit$u %*% (fit$d * t(fit$v))) * spreads + means)
    errors <- c(errors, sqrt(mean((filled - truth)[hidden]^2)))
  }
)[["elapsed"]]
cat(toJSON(list(
  seconds = seconds, version = as.character(packageVersion("softImpute")), rmse = errors
), auto_unbox = TRUE, digits = NA), "\n")
