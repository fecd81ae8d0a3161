#pragma once

#include <filesystem>

#include "harmonium/evaluation.hpp"
#include "harmonium/observer.hpp"
#include "harmonium/splits.hpp"

namespace harmonium {

/// What `write_report` shows.
struct ReportSpec {
  std::vector<std::string> runs;    ///< Their folders.
  std::string out;                  ///< FILE.html
  DataSpec data{};                  ///< To measure on; without a source, each run's own held-out rows.
  std::vector<std::string> skip{};  ///< Sections, such as "loglik".
  int64_t steps = 1000;             ///< Of each sample's chain, at least.
  LikelihoodOptions likelihood{};   ///< Its chains and temperatures are used.
  std::string device = "cpu";       ///< That measures.
  uint64_t seed = 0;                ///< Of samples, noise and annealing.
  std::string structure{};          ///< A table of the distances between sites, to draw under a contact map.
};

/// Measures runs, and shows them side by side on one page. Returns the folder of its figures and tables.
std::filesystem::path write_report(const ReportSpec& spec, const Observer& observer = {});

}  // namespace harmonium
