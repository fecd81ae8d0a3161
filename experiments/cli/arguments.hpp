#pragma once

#include <optional>

#include "config_file.hpp"
#include "evaluation/restoration.hpp"
#include "harmonium/evaluation.hpp"
#include "harmonium/preprocessing.hpp"
#include "harmonium/sampling.hpp"
#include "harmonium/training.hpp"

namespace harmonium::cli {

/// Every flag of every command.
struct Arguments {
  Words command_line;  ///< From the program's name on.
  std::string command;
  bool json = false;
  uint64_t seed = 0;
  int threads = 0;
  std::string dtype;
  std::string device = "cpu";
  std::string path = "auto";
  std::string out;

  std::string model;
  std::string default_model;
  std::string params;  ///< Also train's --init.
  std::string objective;
  Options model_options;
  Options objective_options;

  std::string data;
  ReadOptions reading;
  PreprocessingOptions preprocessing;
  bool preprocessing_given = false;
  bool preprocessed = false;

  TrainOptions training;
  std::string validation;
  std::string validation_labels;
  std::string validation_weights;
  bool resume = false;
  bool overwrite = false;
  double checkpoint_seconds = 60;

  std::string gradient;
  bool reconstruct = false;
  SamplerOptions sampler;
  int64_t count = 100;
  int64_t steps = 1000;
  std::vector<std::string> checked_objectives;

  LikelihoodOptions likelihood;
  std::string base_data;
  ClassifierOptions classifier;
  std::string test;
  std::string test_labels;
  NoiseOptions noise;
  detail::RestoreOptions restoration;
  std::string mask;
  std::vector<std::string> folders;
  std::vector<std::string> skipped_sections;

  std::string sweep_file;
  int jobs = 0;
};

/// Returns an exit status instead if there is nothing more to do, as after --help or a usage error.
std::optional<int> parse_arguments(int argc, const char* const* argv, Arguments& arguments);

/// A command and its flags. Throws an Error if they are not valid.
Arguments parse_words(Words words, const Words& more = {});
/// The flags that these entries give to a command.
Words flags_for(const std::string& command, const std::vector<ConfigEntry>& entries);

}  // namespace harmonium::cli
