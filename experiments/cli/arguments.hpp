#pragma once

#include "harmonium/measurements.hpp"
#include "harmonium/questions.hpp"
#include "harmonium/restoration.hpp"
#include "harmonium/run_report.hpp"
#include "harmonium/sweeps.hpp"
#include "runs/flags.hpp"

namespace harmonium::cli {

using detail::Words;

/// Every flag of every command.
struct Arguments {
  std::string command;
  bool json = false;
  /// Every command finds its model, objective, data, seed and --out here.
  RunSpec run;

  std::string gradient;
  bool reconstruct = false;
  bool tape = false;
  SampleOptions sampling;
  bool steps_given = false;
  std::map<std::string, std::string>
      langevin;  ///< By the names of `SamplerOptions::from`; empty if not given.
  std::string given;
  ConditioningOptions conditioning;
  double level = 0.9;
  Words objectives;  ///< To check, or to find the efficiency of.
  Words entries;
  bool weigh_modes = true;
  int64_t draws = 20'000;

  LikelihoodOptions likelihood;
  std::string base_data;
  ClassifierOptions classifier;
  NoiseOptions noise;
  RestoreOptions restoration;
  std::string mask;
  Words folders;
  Words skipped_sections;

  std::string structure;
  std::string plmc_file;
  std::string mutants;
  std::string measured;
  std::string wild_type;

  std::string sweep_file;
  int jobs = 0;

  uint64_t seed() const { return run.training.seed; }
  /// The flags' sampler. What they leave open of Langevin dynamics comes from `trained`.
  SamplerOptions sampler(const SamplerOptions& trained = {}) const;
};

void add_commands(CLI::App& app, Arguments& a);

/// Returns an exit status instead if there is nothing more to do, as after --help or a usage error.
std::optional<int> parse_arguments(int argc, const char* const* argv, Arguments& arguments);

/// A command and its flags. Throws an Error if they are not valid.
Arguments parse_words(Words words);
/// The flags that these entries give to a command.
Words flags_for(const std::string& command, const std::vector<detail::ConfigEntry>& entries);

}  // namespace harmonium::cli
