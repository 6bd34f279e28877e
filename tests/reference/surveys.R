# Writes surveys.json: FactoMineR's results for weights, passive categories, supplementary
# variables, test values and clusters. Run it in this folder, with the Rscript of
# `.peers/r-factominer`. Given a folder, it writes FactoMineR's own two tables there instead.
#
# The file holds results only. The tables stay with their packages: `tea` and `hobbies` (INSEE,
# Histoire de vie, 2003) in FactoMineR, by Husson, Josse, Le and Mazet; HairEyeColor (Snee, 1974)
# in R; and `survey` in MASS, by Venables and Ripley.
suppressMessages({library(FactoMineR); library(jsonlite)})
data(tea)
data(hobbies)
folder <- commandArgs(trailingOnly = TRUE)
if (length(folder)) {
  write.csv(tea, file.path(folder, "tea.csv"), row.names = FALSE)
  write.csv(hobbies, file.path(folder, "hobbies.csv"), row.names = FALSE)
  quit()
}

by_name <- function(m) if (!is.null(m)) lapply(split(unname(as.matrix(m)), rownames(m)), I)
# Weights that Python can make again. No sum of them ends in a half, which catdes would round.
uneven <- function(table) exp(-1) + (seq_len(nrow(table)) * 7) %% 13 / pi^2

analyse <- function(table, supplementary = NULL, numeric = NULL, passive = NULL, weights = NULL) {
  for (name in setdiff(names(table), numeric)) {
    values <- as.character(table[[name]])
    table[[name]] <- factor(paste0(name, "=", ifelse(is.na(values), "(missing)", values)))
  }
  categories <- unlist(lapply(table[setdiff(names(table), c(supplementary, numeric))], levels))
  at <- function(wanted, among) if (length(wanted)) sort(match(wanted, among))
  fit <- MCA(
    table, ncp = 4, graph = FALSE, row.w = weights, excl = at(passive, categories),
    quali.sup = at(supplementary, names(table)), quanti.sup = at(numeric, names(table))
  )
  both <- function(part) by_name(rbind(fit$var[[part]], fit$quali.sup[[part]]))
  clusters <- HCPC(fit, nb.clust = 4, iter.max = 100, graph = FALSE)$data.clust
  clusters <- as.integer(clusters[rownames(table), "clust"])
  described <- catdes(cbind(table, factor(clusters)), ncol(table) + 1, 1, row.w = weights)
  # What dimdesc calls, which itself passes on no weights from an MCA.
  axis <- condes(cbind(axis = fit$ind$coord[, 1], table), 1, weights, proba = 1)
  list(
    supplementary = I(as.character(supplementary)), numeric = I(as.character(numeric)),
    passive = I(as.character(passive)),
    eigenvalues = fit$eig[1:4, 1], shares = fit$eig[1:4, 2] / 100,
    first_rows = unname(fit$ind$coord[1:5, ]), first_rows_cos2 = unname(fit$ind$cos2[1:5, ]),
    coordinates = both("coord"), cos2 = both("cos2"), eta2 = both("eta2"),
    contributions = by_name(fit$var$contrib / 100),
    test_values = by_name(rbind(fit$var$v.test, fit$quali.sup$v.test, fit$excl$v.test)),
    correlations = by_name(fit$quanti.sup$coord),
    axis_1 = list(
      variable = by_name(axis$quali[, "p.value", drop = FALSE]),
      category = by_name(axis$category[, "p.value", drop = FALSE]),
      numeric = by_name(axis$quanti[, "p.value", drop = FALSE])
    ),
    clusters = paste(clusters, collapse = ""),
    cluster_categories = unname(lapply(described$category, function(m) by_name(m[, "v.test", drop = FALSE]))),
    cluster_means = unname(lapply(described$quanti, function(m) by_name(m[, 1:3, drop = FALSE])))
  )
}

people <- as.data.frame(HairEyeColor)
students <- MASS::survey[c("Sex", "W.Hnd", "Fold", "Clap", "Exer", "Smoke", "M.I", "Age")]
absent <- paste0(c("Sex", "W.Hnd", "Clap", "Smoke", "M.I"), "=(missing)")
rare_teas <- c("How=other", "price=p_cheap", "price=p_unknown")
cases <- list(
  hair_eye = analyse(people[1:3], weights = people$Freq),
  students = analyse(students, "Exer", "Age", c(absent, "Smoke=Heavy"), uneven(students)),
  tea = analyse(tea, names(tea)[20:36], "age"),
  tea_weighted = analyse(tea, names(tea)[20:24], "age", rare_teas, uneven(tea)),
  hobbies_weighted = analyse(hobbies, names(hobbies)[19:22], "nb.activitees", c("TV=0", "Fishing=1"), uneven(hobbies))
)
peer <- list(name = "FactoMineR", version = as.character(packageVersion("FactoMineR")), r = R.version.string)
write_json(c(list(peer = peer), cases), "surveys.json", auto_unbox = TRUE, digits = I(10), null = "null")
