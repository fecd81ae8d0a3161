#include "runs/flags.hpp"

#include <CLI/CLI.hpp>

#include "data/splits.hpp"
#include "registry/registry.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

/// A flag that can also spell its field's present value, which is how `flags_of` finds them all.
template <typename T>
CLI::Option* flag(CLI::App& command, const std::string& names, T& field, const std::string& help) {
  if constexpr (std::is_same_v<T, Words>) {
    const auto append = [&field](const Words& lists) {
      for (const auto& list : lists) std::ranges::copy(split_list(list), std::back_inserter(field));
    };
    return command.add_option_function<Words>(names, append, help)->take_all()->default_function([&field] {
      return join_list(field);
    });
  } else if constexpr (std::is_same_v<T, bool>) {
    return command.add_flag(names, field, help)->default_function([&field] { return fmt::to_string(field); });
  } else {
    return command.add_option(names, field, help)->default_function([&field] {
      return fmt::to_string(field);
    });
  }
}

/// N for "layerN", and otherwise 0.
size_t layer_number(const std::string& owner) {
  constexpr int64_t most_layers = 100;
  const auto number = owner.starts_with("layer") ? parse<int64_t>(owner.substr(5)).value_or(0) : 0;
  return number >= 1 && number <= most_layers ? number : 0;
}

void apply_setting(RunSpec& run, const std::string& setting) {
  const auto dot = setting.find('.');
  const auto equals = setting.find('=');
  const auto owner = setting.substr(0, dot);
  const auto layer = layer_number(owner);
  if (equals == std::string::npos || dot > equals ||
      (owner != "model" && owner != "objective" && layer == 0)) {
    fail("--set takes model.NAME=VALUE or objective.NAME=VALUE, or for a stack layer1.NAME=VALUE, not '{}'",
         setting);
  }
  run.layers.resize(std::max(run.layers.size(), layer));
  (layer > 0          ? run.layers[layer - 1]
   : owner == "model" ? run.model.options
                      : run.objective_options)
      .set(setting.substr(dot + 1, equals - dot - 1), setting.substr(equals + 1));
}

void add_training_flags(CLI::App& command, RunSpec& run) {
  auto& t = run.training;
  command.option_defaults()->group("Training");
  flag(command, "--epochs", t.epochs, "Passes over the data [about 10,000 steps]")
      ->check(CLI::NonNegativeNumber);
  flag(command, "--steps", run.steps, "In place of --epochs: about this many updates, in 10 to 1,000 epochs")
      ->check(CLI::PositiveNumber);
  flag(command, "--batch", t.batch, "Rows in a step [100]");
  flag(command, "--optimiser,--optimizer", t.optimiser, "adam or sgd [adam, or the model's choice]");
  flag(command, "--lr", t.learning_rate, "Learning rate [0.003 for adam, 0.01 for sgd]")
      ->check(CLI::PositiveNumber);
  flag(command, "--momentum", t.momentum, "[0.9 for adam, 0 for sgd]")->check(CLI::NonNegativeNumber);
  flag(command, "--weight-decay", t.weight_decay, "On matrices [0]");
  for (const auto& [name, field, help] :
       {std::tuple("--l2", &run.l2,
                   "PARAMETER=STRENGTH, against the summed loss; also NUMBER*columns, or auto"),
        {"--l1", &run.l1, "The same for a penalty that makes entries zero"},
        {"--group", &run.group, "The same for one that makes whole blocks or rows zero"},
        {"--keep-zeros", &run.keep_zeros,
         "A parameter whose zeros stay, to refit a sparse model from --init"}})
    flag(command, name, *field, help)->allow_extra_args(false);
  flag(command, "--select", run.select,
       "How 'auto' is chosen: validation or ebic [ebic, unless --l2 or --validation]");
  flag(command, "--schedule", t.schedule, "constant, linear, cosine or inverse-sqrt [constant]");
  flag(command, "--average,!--no-average", t.average, "Save an average of the iterates [on]");
  flag(command, "--freeze", t.frozen, "A parameter to hold fixed");
  flag(command, "--validation", run.data.validation,
       "Data to monitor, a fraction of --data to hold out, or 'none' [a named set's own]");
  flag(command, "--validation-labels", run.data.validation_labels,
       "For a validation file [the column of --labels]");
  flag(command, "--validation-weights", run.data.validation_weights,
       "For a validation file [the column of --weights]");
  flag(command, "--monitor", t.monitors, "Other objectives to measure after each epoch");
  flag(command, "--patience", t.patience, "Stop after this many epochs without a better validation loss");
  flag(command, "--lbfgs", t.lbfgs_iterations, "Iterations of L-BFGS after the epochs [0]");
  flag(command, "--self-check,!--no-self-check", t.self_check,
       "Test the gradient and the fast path before the first step [on]");
}

CLI::App& add_train_command(CLI::App& app, RunSpec& run) {
  auto& command = *app.add_subcommand("train");
  command.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  command.add_flag("--json");
  add_process_flags(command, run);
  add_run_flags(command, run);
  return command;
}

/// CLI11 would take the word after "--flag=" for the value.
void add_value(Words& flags, const std::string& name, const std::string& value) {
  flags.push_back(value.empty() ? name : fmt::format("{}={}", name, value));
  if (value.empty()) flags.emplace_back();
}

}  // namespace

void add_process_flags(CLI::App& command, RunSpec& run) {
  flag(command, "--seed", run.training.seed, "Seed of all randomness [0]");
  flag(command, "--threads", run.threads, "Threads to compute with [all cores]")->check(CLI::Range(1, 1024));
  flag(command, "--dtype", run.model.dtype, "Type to compute in")
      ->check(CLI::IsMember({"float32", "float64"}));
  flag(command, "--device", run.model.device, "Where to compute: cpu, cuda or cuda:N [cpu]");
}

void add_model_flags(CLI::App& command, RunSpec& run, const std::string& params_flag) {
  auto& model = run.model;
  command.option_defaults()->group("Model");
  flag(command, "--model", model.name, fmt::format("One of {}", fmt::join(model_names(), ", ")));
  flag(command, params_flag, model.params, "A run's folder or a saved model; with --model, also bare arrays");
  const auto set_hidden = [&model](const std::string& size) { model.options.set("hidden", size); };
  command.add_option_function<std::string>("--hidden", set_hidden, "Short for --set model.hidden=K")
      ->trigger_on_parse();
  const auto set_all = [&run](const Words& settings) {
    for (const auto& setting : settings) apply_setting(run, setting);
  };
  command.add_option_function<Words>("--set", set_all, "model.NAME=VALUE or objective.NAME=VALUE")
      ->take_all()
      ->trigger_on_parse();
  flag(command, "--path", model.path,
       "'general' ignores the energy's structure, and 'sampled' samples coupled hidden units [auto]")
      ->check(CLI::IsMember({"auto", "general", "sampled"}));
  flag(command, "--assume-smooth", model.assume_smooth,
       "Vouch that the energy is smooth enough for score matching, where that cannot be proved");
}

void add_reading_flags(CLI::App& command, DataSpec& data, const std::string& source_flag) {
  auto& r = data.reading;
  command.option_defaults()->group("Data");
  flag(command, source_flag, data.source,
       "A file, FILE:VARIABLE, a folder of PNG pictures, or a set such as mnist:test");
  flag(command, "--transpose", r.transpose, "The file holds an example in each column");
  flag(command, "--labels", r.labels, "A column's name or number (from 0), a variable, or a file");
  flag(command, "--weights", r.weights, "The rows' weights, given like --labels");
  flag(command, "--drop-columns", r.drop_columns, "Names or numbers of columns to leave out")
      ->allow_extra_args(false);
  flag(command, "--drop-missing", r.drop_missing, "Leave out rows with missing values");
  flag(command, "--separator", r.separator, "Of a text table: one character, 'tab' or 'space' [found]");
  flag(command, "--decimal", r.decimal, "Of a text table: '.' or ',' [found]");
  flag(command, "--header", r.header, "Whether a text table has one: yes or no [found]");
  flag(command, "--skip-lines", r.skip_lines, "Lines to pass over at the top of a text table");
  flag(command, "--missing", r.missing,
       "What marks a hole beside an empty cell, such as NA,-999; or none [the usual marks]")
      ->transform([](const std::string& marks) { return marks.empty() ? "none" : marks; });
  flag(command, "--preprocessed", data.preprocessed,
       "Skip saved or default preprocessing: the data have had it");
  command.option_defaults()->group("Alignments");
  flag(command, "--alphabet", r.alphabet, "protein, rna, dna or the letters themselves [found]");
  flag(command, "--focus", r.focus, "The name of the sequence whose columns are kept");
  flag(command, "--ignore-gaps", r.ignore_gaps, "Take a gap for a missing cell, and not for a letter");
  flag(command, "--unknown", r.unknown,
       "For other letters: drop the sequence, or read a gap [drop; gap for a saved model]");
  flag(command, "--identity", r.identity,
       "Sequences this identical share their weight; 0 for no weights [0.8]");
  command.option_defaults()->group("Data");
}

void add_preprocessing_flags(CLI::App& command, DataSpec& data) {
  auto& p = data.preprocessing;
  const std::string group = "Preprocessing";
  command.option_defaults()->group(group);
  flag(command, "--patches", p.patches, "Cut square patches of this side from pictures");
  flag(command, "--patch-count", p.patch_count, "How many [100000]")->group("Data");
  flag(command, "--grey,--gray", p.grey, "Make the patches grey");
  flag(command, "--augment", p.augment, "Turn and mirror each patch at random");
  flag(command, "--dequantise,--dequantize", p.dequantise, "Add uniform noise in [0, 1)");
  flag(command, "--divide", p.divide, "Divide by this number");
  flag(command, "--binarise,--binarize", p.binarise,
       "At a threshold, at the 'middle' of the range, or at 'random' [middle]")
      ->expected(0, 1)
      ->default_str("middle");
  flag(command, "--spins", p.spins, "Map 0 and 1 to -1 and 1");
  flag(command, "--standardise,--standardize", p.standardise, "Give each column mean 0 and variance 1");
  flag(command, "--whiten", p.whiten, "pca or zca [pca]")->expected(0, 1)->default_str("pca");
  flag(command, "--components", p.components, "Directions kept by whitening [all]");
  command.callback([&command, &data, group] {
    data.preprocessing_given = std::ranges::any_of(command.get_options(), [&](const CLI::Option* option) {
      return option->get_group() == group && option->count() > 0;
    });
  });
}

void add_run_flags(CLI::App& command, RunSpec& run) {
  flag(command, "--objective", run.objective,
       fmt::format("One of {} [the model's own]", fmt::join(all_objective_names(), ", ")));
  flag(command, "--target", run.target,
       "A discrete column, whose -log p(target | rest) is added to the objective");
  flag(command, "--target-weight", run.target_weight, "The weight of that term [1, or the model's own]")
      ->check(CLI::NonNegativeNumber);
  flag(command, "--out", run.out, "The run's folder");
  auto* resume =
      flag(command, "--resume", run.resume, "Continue from the folder's checkpoint, if it has one");
  flag(command, "--overwrite", run.overwrite, "Replace the run that is in the folder")->excludes(resume);
  flag(command, "--checkpoint-seconds", run.checkpoint_seconds, "Time between checkpoints [60]")
      ->check(CLI::NonNegativeNumber);
  add_model_flags(command, run, "--init");
  add_training_flags(command, run);
  add_reading_flags(command, run.data);
  flag(command, "--lags", run.data.reading.lags, "Earlier rows of a series, to be the model's context")
      ->check(CLI::NonNegativeNumber);
  flag(
      command, "--kinds", run.data.kinds,
      "COLUMN=KIND: number, real, whole, category, ordered, 'low<high', date, dmy, mdy or identifier [found]")
      ->allow_extra_args(false);
  flag(command, "--bins", run.data.bins,
       "Cut each number into this many, which makes the model table an RBM");
  add_preprocessing_flags(command, run.data);
}

RunSpec parse_run(Words flags) {
  CLI::App app;
  RunSpec run;
  add_train_command(app, run);
  std::ranges::reverse(flags);  // as CLI11 takes them
  flags.emplace_back("train");
  try {
    app.parse(flags);
  } catch (const CLI::ParseError& error) {
    throw Error(error.what());
  }
  return run;
}

Words flags_of(RunSpec run) {
  CLI::App app, other_app;
  RunSpec defaults;
  const auto options = add_train_command(app, run).get_options();
  const auto default_options = add_train_command(other_app, defaults).get_options();
  Words flags;
  for (size_t i = 0; i < options.size(); ++i) {
    const auto name = "--" + options[i]->get_lnames().front();
    const auto value = options[i]->capture_default_str()->get_default_str();
    // Dividing by 1 is how flags ask for no preprocessing at all.
    if (value != default_options[i]->capture_default_str()->get_default_str() ||
        (name == "--divide" && asks_for_preprocessing(run.data)))
      add_value(flags, name, value);
  }
  for (const auto& [name, value] : run.model.options.given())
    flags.push_back(fmt::format("--set=model.{}={}", name, value));
  for (const auto& [name, value] : run.objective_options.given())
    flags.push_back(fmt::format("--set=objective.{}={}", name, value));
  for (size_t k = 0; k < run.layers.size(); ++k) {
    for (const auto& [name, value] : run.layers[k].given())
      flags.push_back(fmt::format("--set=layer{}.{}={}", k + 1, name, value));
  }
  return flags;
}

Words flags_from(const std::vector<ConfigEntry>& entries, const CLI::App& app, const CLI::App& command) {
  Words flags;
  for (const auto& item : entries) {
    const auto& table = item.table;
    if (layer_number(table.substr(0, table.find('.'))) > 0) {
      const bool chooses = item.key == "name" && table.find('.') != std::string::npos;
      if (command.get_name() == "train")
        flags.push_back(fmt::format("--set={}={}", chooses ? table : table + "." + item.key,
                                    fmt::join(item.values, ",")));
      continue;
    }
    const bool option = table == "model" || table == "objective";
    if (option && command.get_option_no_throw("--" + table) == nullptr) continue;
    if (option && item.key != "name") {
      flags.push_back(fmt::format("--set={}.{}={}", table, item.key, fmt::join(item.values, ",")));
      continue;
    }
    if (!option && !table.empty() && table != command.get_name()) {
      if (app.get_subcommand_no_throw(table) == nullptr)
        fail("the table [{}] is not a command, [model] or [objective], or a stack's [layer1], [layer2], …",
             table);
      continue;
    }
    auto name = "--" + (option ? table : item.key);
    std::ranges::replace(name, '_', '-');
    const auto* known = command.get_option_no_throw(name);
    const auto takes_flag = [&](const CLI::App* other) {
      return other->get_option_no_throw(name) != nullptr;
    };
    if (known == nullptr && table.empty() && !app.get_subcommands(takes_flag).empty()) continue;
    if (known == nullptr) fail("'{}' is not a flag of {}; see its --help", item.key, command.get_name());
    if (item.values.size() > 1 && known->get_multi_option_policy() != CLI::MultiOptionPolicy::TakeAll)
      fail("'{}' takes one value, not a list; a sweep lists values under [grid]", item.key);
    const bool optional_value = known->get_expected_min() == 0 && known->get_expected_max() == 1;
    for (const auto& value : item.values) {
      if (optional_value && value == "true") flags.push_back(name);
      if (optional_value && (value == "true" || value == "false" || value.empty())) continue;
      add_value(flags, name, item.list && name == "--drop-columns" ? join_list({value}) : value);
    }
  }
  return flags;
}

Words run_flags_from(const std::vector<ConfigEntry>& entries, const Words& ignored) {
  CLI::App app;
  RunSpec unused;
  for (const auto& name : ignored) app.add_subcommand(name);
  return flags_from(entries, app, add_train_command(app, unused));
}

}  // namespace harmonium::detail
