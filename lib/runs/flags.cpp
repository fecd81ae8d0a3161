#include "runs/flags.hpp"

#include <CLI/CLI.hpp>

#include "data/splits.hpp"
#include "registry/registry.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

/// What holds for a setting beside its being a flag, a key in TOML and a keyword in Python.
enum Use : uint8_t {
  saved = 1,            // It is in settings.json,
  saved_if_set = 2,     // or only where it is not empty or zero,
  saved_for_sites = 4,  // or only where the columns are an alignment's.
  // A resumed run may change it. How the data are named and read is free, since their values are compared.
  // Where the work is done moves only the rounding and the random draws.
  may_change = 8,
  of_layers = 16,  // Each layer of a stack has its own.
};

/// Adds settings to a command as flags, which write into their fields when it is parsed.
struct Table {
  struct Entry {
    CLI::Option* option;
    unsigned uses;
    std::function<void(const std::string&)> read;

    std::string name() const { return option->get_lnames().front(); }
    /// The field's present value.
    std::string text() const { return option->capture_default_str()->get_default_str(); }
  };

  template <typename T>
  CLI::Option* add(const std::string& names, T& field, const std::string& help, unsigned uses = 0) {
    auto& [option, its_uses, read] = entries.emplace_back(nullptr, uses);
    if constexpr (std::is_same_v<T, Words>) {
      const auto append = [&field](const Words& lists) {
        for (const auto& list : lists) std::ranges::copy(split_list(list), std::back_inserter(field));
      };
      option = command.add_option_function<Words>(names, append, help)->take_all();
      read = [&field](const std::string& text) { field = split_list(text); };
      return option->default_function([&field] { return join_list(field); });
    } else {
      if constexpr (std::is_same_v<T, bool>) {
        option = command.add_flag(names, field, help);
      } else {
        option = command.add_option(names, field, help);
      }
      read = [&field](const std::string& text) { CLI::detail::lexical_cast(text, field); };
      return option->default_function([&field] { return fmt::to_string(field); });
    }
  }
  void group(const std::string& name) const { command.option_defaults()->group(name); }

  CLI::App& command;
  std::vector<Entry> entries{};
};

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

void add_training(Table& table, RunSpec& run) {
  auto& t = run.training;
  table.group("Training");
  table.add("--epochs", t.epochs, "Passes over the data [about 10,000 steps]", saved | of_layers)
      ->check(CLI::NonNegativeNumber);
  table.add("--steps", run.steps, "In place of --epochs: about this many updates, in 10 to 1,000 epochs")
      ->check(CLI::PositiveNumber);
  table.add("--batch", t.batch, "Rows in a step [100]", saved | of_layers);
  table.add("--optimiser,--optimizer", t.optimiser, "adam or sgd [adam, or the model's choice]",
            saved | of_layers);
  table.add("--lr", t.learning_rate, "Learning rate [0.003 for adam, 0.01 for sgd]", saved | of_layers)
      ->check(CLI::PositiveNumber);
  table.add("--momentum", t.momentum, "[0.9 for adam, 0 for sgd]", saved | of_layers)
      ->check(CLI::NonNegativeNumber);
  table.add("--weight-decay", t.weight_decay, "On matrices [0]", saved | of_layers);
  for (const auto& [name, field, help] :
       {std::tuple("--l2", &run.l2,
                   "PARAMETER=STRENGTH, against the summed loss; also NUMBER*columns, or auto"),
        {"--l1", &run.l1, "The same for a penalty that makes entries zero"},
        {"--group", &run.group, "The same for one that makes whole blocks or rows zero"},
        {"--keep-zeros", &run.keep_zeros,
         "A parameter whose zeros stay, to refit a sparse model from --init"}})
    table.add(name, *field, help)->allow_extra_args(false);
  table.add("--select", run.select,
            "How 'auto' is chosen: validation or ebic [ebic, unless --l2 or --validation]");
  table.add("--schedule", t.schedule, "constant, linear, cosine or inverse-sqrt [constant]",
            saved | of_layers);
  table.add("--average,!--no-average", t.average, "Save an average of the iterates [on]", saved | of_layers);
  table.add("--ema", t.ema, "Make that an exponential moving average with this decay, such as 0.999",
            saved | of_layers);
  table.add("--freeze", t.frozen, "A parameter to hold fixed", saved | of_layers);
  table.add("--validation", run.data.validation,
            "Data to monitor, a fraction of --data to hold out, or 'none' [a named set's own]",
            saved | may_change);
  table.add("--validation-labels", run.data.validation_labels,
            "For a validation file [the column of --labels]", saved | may_change);
  table.add("--validation-weights", run.data.validation_weights,
            "For a validation file [the column of --weights]", saved | may_change);
  table.add("--monitor", t.monitors, "Other objectives to measure after each epoch", saved | of_layers);
  table.add("--patience", t.patience, "Stop after this many epochs without a better validation loss",
            saved | of_layers);
  table.add("--lbfgs", t.lbfgs_iterations, "Iterations of L-BFGS after the epochs [0]", saved | of_layers);
  table.add("--solve", t.solve,
            "Most passes in which to solve a loss that is quadratic; 0 for epochs [1000, where it is]",
            saved);
  table.add("--self-check,!--no-self-check", t.self_check,
            "Test the gradient and the fast path before the first step [on]");
}

void add_process(Table& table, RunSpec& run) {
  table.add("--seed", run.training.seed, "Seed of all randomness [0]", saved);
  table.add("--threads", run.threads, "Threads to compute with [all cores]", may_change)
      ->check(CLI::Range(1, 1024));
  table.add("--dtype", run.model.dtype, "Type to compute in")->check(CLI::IsMember({"float32", "float64"}));
  table.add("--device", run.model.device, "Where to compute: cpu, cuda or cuda:N [cpu]", saved | may_change);
}

void add_model(Table& table, RunSpec& run, const std::string& params_flag) {
  auto& model = run.model;
  table.group("Model");
  table.add("--model", model.name, fmt::format("One of {}", fmt::join(model_names(), ", ")), of_layers);
  table.add(params_flag, model.params, "A run's folder or a saved model; with --model, also bare arrays",
            saved);
  const auto set_hidden = [&model](const std::string& size) { model.options.set("hidden", size); };
  table.command.add_option_function<std::string>("--hidden", set_hidden, "Short for --set model.hidden=K")
      ->trigger_on_parse();
  const auto set_all = [&run](const Words& settings) {
    for (const auto& setting : settings) apply_setting(run, setting);
  };
  table.command.add_option_function<Words>("--set", set_all, "model.NAME=VALUE or objective.NAME=VALUE")
      ->take_all()
      ->trigger_on_parse();
  table
      .add("--path", model.path,
           "'general' ignores the energy's structure, and 'sampled' samples coupled hidden units [auto]",
           saved)
      ->check(CLI::IsMember({"auto", "general", "sampled"}));
  table.add("--assume-smooth", model.assume_smooth,
            "Vouch that the energy is smooth enough for score matching, where that cannot be proved",
            may_change);
  table
      .add("--noise-level", model.noise_level,
           "For an energy that reads one: the level to work at, in the model's own units [the lowest]",
           saved_if_set)
      ->check(CLI::PositiveNumber);
}

void add_reading(Table& table, DataSpec& data, const std::string& source_flag) {
  auto& r = data.reading;
  table.group("Data");
  table.add(source_flag, data.source,
            "A file, FILE:VARIABLE, a folder of PNG pictures or of .npy files, or a set such as mnist:test",
            saved | may_change);
  table.add("--transpose", r.transpose, "The file holds an example in each column", saved);
  table.add("--labels", r.labels, "A column's name or number (from 0), a variable, or a file",
            saved | may_change);
  table.add("--weights", r.weights, "The rows' weights, given like --labels", saved | may_change);
  table.add("--drop-columns", r.drop_columns, "Names or numbers of columns to leave out", saved | may_change)
      ->allow_extra_args(false);
  table.add("--drop-missing", r.drop_missing, "Leave out rows with missing values", saved | may_change);
  table.add("--separator", r.separator, "Of a text table: one character, 'tab' or 'space' [found]",
            saved | may_change);
  table.add("--decimal", r.decimal, "Of a text table: '.' or ',' [found]", saved | may_change);
  table.add("--header", r.header, "Whether a text table has one: yes or no [found]", saved | may_change);
  table.add("--skip-lines", r.skip_lines, "Lines to pass over at the top of a text table",
            saved | may_change);
  table
      .add("--missing", r.missing,
           "What marks a hole beside an empty cell, such as NA,-999; or none [the usual marks]",
           saved_if_set | may_change)
      ->transform([](const std::string& marks) { return marks.empty() ? "none" : marks; });
  table.add("--preprocessed", data.preprocessed, "Skip saved or default preprocessing: the data have had it",
            saved);
  table.group("Alignments");
  table.add("--alphabet", r.alphabet, "protein, rna, dna or the letters themselves [found]", saved_for_sites);
  table.add("--focus", r.focus, "The name of the sequence whose columns are kept", saved_for_sites);
  table.add("--ignore-gaps", r.ignore_gaps, "Take a gap for a missing cell, and not for a letter",
            saved_for_sites);
  table.add("--unknown", r.unknown,
            "For other letters: drop the sequence, or read a gap [drop; gap for a saved model]",
            saved_for_sites);
  table.add("--identity", r.identity, "Sequences this identical share their weight; 0 for no weights [0.8]",
            saved_for_sites);
  table.group("Data");
}

void add_preprocessing(Table& table, DataSpec& data) {
  auto& p = data.preprocessing;
  const std::string group = "Preprocessing";
  table.group(group);
  table.add("--patches", p.patches, "Cut square patches of this side from pictures");
  table.add("--patch-count", p.patch_count, "How many [100000]")->group("Data");
  table.add("--grey,--gray", p.grey, "Make the patches grey");
  table.add("--augment", p.augment, "Turn and mirror each patch at random");
  table.add("--dequantise,--dequantize", p.dequantise, "Add uniform noise in [0, 1)");
  table.add("--divide", p.divide, "Divide by this number");
  table
      .add("--binarise,--binarize", p.binarise,
           "At a threshold, at the 'middle' of the range, or at 'random' [middle]")
      ->expected(0, 1)
      ->default_str("middle");
  table.add("--spins", p.spins, "Map 0 and 1 to -1 and 1");
  table.add("--standardise,--standardize", p.standardise, "Give each column mean 0 and variance 1");
  table.add("--whiten", p.whiten, "pca or zca [pca]")->expected(0, 1)->default_str("pca");
  table.add("--components", p.components, "Directions kept by whitening [all]");
  table.command.callback([&command = table.command, &data, group] {
    data.preprocessing_given = std::ranges::any_of(command.get_options(), [&](const CLI::Option* option) {
      return option->get_group() == group && option->count() > 0;
    });
  });
}

void add_run(Table& table, RunSpec& run) {
  table.add("--objective", run.objective,
            fmt::format("One of {} [the model's own]", fmt::join(all_objective_names(), ", ")),
            saved | of_layers);
  table.add("--target", run.target,
            "A discrete column, whose -log p(target | rest) is added to the objective");
  table.add("--target-weight", run.target_weight, "The weight of that term [1, or the model's own]")
      ->check(CLI::NonNegativeNumber);
  table.add("--out", run.out, "The run's folder");
  auto* resume = table.add("--resume", run.resume, "Continue from the folder's checkpoint, if it has one");
  table.add("--overwrite", run.overwrite, "Replace the run that is in the folder")->excludes(resume);
  table.add("--checkpoint-seconds", run.checkpoint_seconds, "Time between checkpoints [60]")
      ->check(CLI::NonNegativeNumber);
  add_model(table, run, "--init");
  add_training(table, run);
  add_reading(table, run.data, "--data");
  table
      .add("--lags", run.data.reading.lags, "Earlier rows of a series, to be the model's context",
           saved_if_set)
      ->check(CLI::NonNegativeNumber);
  table
      .add("--kinds", run.data.kinds,
           "COLUMN=KIND: number, real, whole, category, ordered, 'low<high', date, dmy, mdy or identifier "
           "[found]",
           saved_if_set)
      ->allow_extra_args(false);
  table
      .add("--stream", run.data.stream,
           "Leave the rows of .npy files on disk: yes or no [yes if they are large]",
           saved_if_set | may_change)
      ->check(CLI::IsMember({"yes", "no"}));
  table.add("--bins", run.data.bins, "Cut each number into this many, which makes the model table an RBM");
  add_preprocessing(table, run.data);
}

/// The whole table, for one run.
struct RunTable {
  explicit RunTable(RunSpec& run) {
    add_process(table, run);
    add_run(table, run);
  }

  CLI::App command;
  Table table{command};
};

Words names_for(Use use) {
  RunSpec run;
  Words names;
  for (const RunTable all(run); const auto& entry : all.table.entries) {
    if ((entry.uses & use) != 0) std::ranges::copy(entry.option->get_lnames(), std::back_inserter(names));
  }
  return names;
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
  Table table{command};
  add_process(table, run);
}

void add_model_flags(CLI::App& command, RunSpec& run, const std::string& params_flag) {
  Table table{command};
  add_model(table, run, params_flag);
}

void add_reading_flags(CLI::App& command, DataSpec& data, const std::string& source_flag) {
  Table table{command};
  add_reading(table, data, source_flag);
}

void add_preprocessing_flags(CLI::App& command, DataSpec& data) {
  Table table{command};
  add_preprocessing(table, data);
}

void add_run_flags(CLI::App& command, RunSpec& run) {
  Table table{command};
  add_run(table, run);
}

Settings saved_settings(RunSpec run, bool has_sites) {
  Settings settings;
  for (const RunTable all(run); const auto& entry : all.table.entries) {
    const auto text = entry.text();
    const unsigned wanted =
        saved | (text.empty() || text == "0" ? 0 : saved_if_set) | (has_sites ? saved_for_sites : 0);
    if ((entry.uses & wanted) != 0) settings[entry.name()] = text;
  }
  if (run.data.reading.reader > 1) settings["reader"] = fmt::to_string(run.data.reading.reader);
  if (run.data.reading.text) settings["text"] = "true";
  return settings;
}

RunSpec spec_of(Settings settings) {
  RunSpec run;
  for (const RunTable all(run); const auto& entry : all.table.entries) {
    if ((entry.uses & (saved | saved_if_set | saved_for_sites)) != 0 && settings.contains(entry.name()))
      entry.read(settings[entry.name()]);
  }
  run.data.reading.reader = parse<int>(settings["reader"]).value_or(1);
  run.data.reading.text = settings["text"] == "true";
  return run;
}

Words settings_that_may_change() { return names_for(may_change); }

Words settings_of_layers() { return names_for(of_layers); }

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
  RunSpec defaults;
  const RunTable own(run), usual(defaults);
  Words flags;
  for (size_t i = 0; const auto& entry : own.table.entries) {
    const auto name = "--" + entry.name(), value = entry.text();
    // Dividing by 1 is how flags ask for no preprocessing at all.
    if (value != usual.table.entries[i++].text() || (name == "--divide" && asks_for_preprocessing(run.data)))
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
