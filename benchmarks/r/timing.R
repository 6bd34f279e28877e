# Evaluates an expression REPEATS times, in the caller's frame, and returns the shortest time.
seconds_for <- function(expression) {
  code <- substitute(expression)
  frame <- parent.frame()
  min(replicate(as.integer(Sys.getenv("REPEATS", "1")), {
    gc()
    start <- Sys.time()
    eval(code, frame)
    as.numeric(Sys.time() - start, units = "secs")
  }))
}
