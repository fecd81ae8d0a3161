#pragma once

#include <optional>

#include "harmonium/report.hpp"
#include "harmonium/runs.hpp"

// Runs over a grid of settings and seeds, as `harmonium sweep` does them.
namespace harmonium {

/// How the measures of these names are taken.
struct MeasureOptions {
  LikelihoodOptions loglik{};    ///< Its method, chains and temperatures are used.
  ClassifierOptions classify{};  ///< For "classify".
  double denoise_level = 0.5;    ///< The noise of "denoise".
  double novelty_level = 0.5;    ///< The noise of "novelty".
};

/// Everything that a sweep's file holds.
struct SweepSpec {
  RunSpec run{};  ///< What the cells share, test data included. The sweep gives each its folder and seed.
  /// Flags of `train`, "model.NAME" or "objective.NAME", with their values as they would be typed.
  std::vector<std::pair<std::string, std::vector<std::string>>> grid{};
  std::vector<uint64_t> seeds{0};  ///< Each setting is trained once with each.
  size_t search_seeds =
      0;  ///< How many of the seeds every setting gets; 0 for all. Selected settings get all.
  /// The keys that make the table's rows. The best values of the others are selected.
  std::vector<std::string> compare{};
  /// "loss", an objective's name, "loglik", "classify", "denoise" or "novelty"
  std::vector<std::string> measures{"loss"};
  std::string select{};        ///< The measure that selects for all; empty if each selects for itself.
  MeasureOptions measuring{};  ///< The settings of those measures.

  std::string out{};           ///< The sweep's folder. What it holds is continued.
  int jobs = 0;                ///< Cells at a time; 0 for one on each core, or 1 on a GPU.
  int threads = 0;             ///< These two win over the run's.
  std::string device = "cpu";  ///< On which the cells run.
};

/// What the validation data selected, for one row and one measure.
struct Selection {
  std::map<std::string, std::string> setting;  ///< The grid's values; empty where none could be selected.
  std::string measure;                         ///< One of the sweep's `measures`.
  Estimate validation;                         ///< Means over the seeds; NaN if there are no values.
  Estimate test;                               ///< The same on the test set.
  std::vector<std::filesystem::path> runs{};   ///< The trained cells, by seed.
};

/// How a sweep ended.
struct SweepSummary {
  std::vector<Selection> selections{};  ///< One for each row of the table and each measure.
  ResultTable results{};                ///< As in results.csv and cells.csv.
  ResultTable cells{};                  ///< Every setting at every seed.
  std::vector<std::string> failures{};  ///< A line for each cell that will be tried again.
  bool stopped = false;                 ///< If so, it was saved, and the tables are empty.
  int signal = 0;                       ///< That stopped it, if one did.
};

/// Cells run one after another in this process, unless `serve_sweeps` has been called.
SweepSummary run_sweep(const SweepSpec& spec, const Observer& observer = {});

/// Lets cells run side by side, each in a new process of this program, so that a crash takes no other with
/// it. Call it at the top of `main`, after registering your models. If this process is one of those, it does
/// its cell and gives the status to exit with. `run_cli` calls it.
std::optional<int> serve_sweeps(int argc, const char* const* argv);

}  // namespace harmonium
