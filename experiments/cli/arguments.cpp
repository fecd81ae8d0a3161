#include "arguments.hpp"

#include <CLI/CLI.hpp>

#include "files/bytes.hpp"
#include "model/registry.hpp"
#include "ranks/transport.hpp"
#include "util/fail.hpp"

namespace harmonium::cli {
namespace {

using detail::fail;

void apply_setting(Arguments& a, const std::string& setting) {
  const auto dot = setting.find('.');
  const auto equals = setting.find('=');
  const auto owner = setting.substr(0, dot);
  if (equals == std::string::npos || dot > equals || (owner != "model" && owner != "objective")) {
    fail("--set takes model.NAME=VALUE or objective.NAME=VALUE, not '{}'", setting);
  }
  (owner == "model" ? a.model_options : a.objective_options)
      .set(setting.substr(dot + 1, equals - dot - 1), setting.substr(equals + 1));
}

CLI::App* add_command(CLI::App& app, Arguments& a, const char* name, const char* description) {
  auto* command = app.add_subcommand(name, description);
  command->option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  command->add_flag("--json", a.json, "Print one JSON object on standard output");
  command->add_option("--seed", a.seed, "Seed of all randomness [0]");
  command->add_option("--threads", a.threads, "Threads to compute with [all cores]")
      ->check(CLI::Range(1, 1024));
  command->add_option("--dtype", a.dtype, "Type to compute in")->check(CLI::IsMember({"float32", "float64"}));
  command->add_option("--device", a.device, "Where to compute: cpu, cuda or cuda:N [cpu]");
  command->add_option("--config", "TOML file of flags; those on the command line win")->type_name("FILE");
  return command;
}

void add_model(CLI::App* command, Arguments& a, const char* params_flag) {
  command->option_defaults()->group("Model");
  command->add_option("--model", a.model, fmt::format("One of {}", fmt::join(model_names(), ", ")));
  command->add_option(params_flag, a.params,
                      "A run's folder or a saved model; with --model, also bare arrays");
  command
      ->add_option_function<std::string>(
          "--hidden", [&a](const std::string& size) { a.model_options.set("hidden", size); },
          "Short for --set model.hidden=K")
      ->trigger_on_parse();
  command
      ->add_option_function<std::vector<std::string>>(
          "--set",
          [&a](const auto& settings) {
            for (const auto& setting : settings) apply_setting(a, setting);
          },
          "model.NAME=VALUE or objective.NAME=VALUE")
      ->take_all()
      ->trigger_on_parse();
  command->add_option("--path", a.path, "'general' ignores the energy's structure [auto]")
      ->check(CLI::IsMember({"auto", "general"}));
}

CLI::Option* add_objective(CLI::App* command, Arguments& a) {
  return command->add_option("--objective", a.objective,
                             fmt::format("One of {}", fmt::join(detail::all_objective_names(), ", ")));
}

CLI::Option* add_reading(CLI::App* command, Arguments& a, const char* name = "--data") {
  auto& r = a.reading;
  command->option_defaults()->group("Data");
  auto* data = command->add_option(
      name, a.data, "A file, FILE:VARIABLE, a folder of PNG pictures, or a set such as mnist:test");
  command->add_flag("--transpose", r.transpose, "The file holds an example in each column");
  command->add_option("--labels", r.labels, "A column's name or number (from 0), a variable, or a file");
  command->add_option("--weights", r.weights, "The rows' weights, given like --labels");
  command->add_option("--drop-columns", r.drop_columns, "Names or numbers of columns to leave out")
      ->delimiter(',')
      ->take_all()
      ->allow_extra_args(false);
  command->add_flag("--drop-missing", r.drop_missing, "Leave out rows with missing values");
  command->add_option("--separator", r.separator, "Of a text table: one character, 'tab' or 'space' [found]");
  command->add_option("--decimal", r.decimal, "Of a text table: '.' or ',' [found]");
  command->add_option("--header", r.header, "Whether a text table has one: yes or no [found]");
  command->add_option("--skip-lines", r.skip_lines, "Lines to pass over at the top of a text table");
  command->add_flag("--preprocessed", a.preprocessed,
                    "Skip saved or default preprocessing: the data have had it");
  return data;
}

constexpr auto preprocessing_group = "Preprocessing";

void add_preprocessing(CLI::App* command, Arguments& a) {
  auto& p = a.preprocessing;
  command->option_defaults()->group(preprocessing_group);
  command->add_option("--patches", p.patches, "Cut square patches of this side from pictures");
  command->add_option("--patch-count", p.patch_count, "How many [100000]")->group("Data");
  command->add_flag("--grey,--gray", p.grey, "Make the patches grey");
  command->add_flag("--augment", p.augment, "Turn and mirror each patch at random");
  command->add_flag("--dequantise,--dequantize", p.dequantise, "Add uniform noise in [0, 1)");
  command->add_option("--divide", p.divide, "Divide by this number");
  command
      ->add_option("--binarise,--binarize", p.binarise,
                   "At a threshold, at the 'middle' of the range, or at 'random' [middle]")
      ->expected(0, 1)
      ->default_str("middle");
  command->add_flag("--spins", p.spins, "Map 0 and 1 to -1 and 1");
  command->add_flag("--standardise,--standardize", p.standardise, "Give each column mean 0 and variance 1");
  command->add_option("--whiten", p.whiten, "pca or zca [pca]")->expected(0, 1)->default_str("pca");
  command->add_option("--components", p.components, "Directions kept by whitening [all]");
}

void add_model_and_data(CLI::App* command, Arguments& a) {
  add_model(command, a, "--params");
  add_reading(command, a)->required();
  add_preprocessing(command, a);
}

void add_train(CLI::App& app, Arguments& a) {
  auto* command = add_command(app, a, "train", "Train a model, and save the run in a folder");
  auto& t = a.training;
  add_objective(command, a)->required();
  command->add_option("--out", a.out, "The run's folder")->required();
  auto* resume =
      command->add_flag("--resume", a.resume, "Continue from the folder's checkpoint, if it has one");
  command->add_flag("--overwrite", a.overwrite, "Replace the run that is in the folder")->excludes(resume);
  command->add_option("--checkpoint-seconds", a.checkpoint_seconds, "Time between checkpoints [60]")
      ->check(CLI::NonNegativeNumber);
  add_model(command, a, "--init");
  command->option_defaults()->group("Training");
  command->add_option("--epochs", t.epochs, "Passes over the data [about 10,000 steps]")
      ->check(CLI::NonNegativeNumber);
  command->add_option("--batch", t.batch, "Rows in a step [100]");
  command->add_option("--optimiser,--optimizer", t.optimiser, "adam or sgd [adam]");
  command->add_option("--lr", t.learning_rate, "Learning rate [0.003 for adam, 0.01 for sgd]")
      ->check(CLI::PositiveNumber);
  command->add_option("--momentum", t.momentum, "[0.9 for adam, 0 for sgd]")->check(CLI::NonNegativeNumber);
  command->add_option("--weight-decay", t.weight_decay, "On matrices [0]");
  command->add_option("--schedule", t.schedule, "constant, linear, cosine or inverse-sqrt [constant]");
  command->add_flag("--average,!--no-average", t.average, "Save an average of the iterates [on]");
  command->add_option("--freeze", t.frozen, "A parameter to hold fixed")->delimiter(',')->take_all();
  command->add_option("--validation", a.validation,
                      "Data to monitor, a fraction of --data to hold out, or 'none' [a named set's own]");
  command->add_option("--validation-labels", a.validation_labels,
                      "For a validation file [the column of --labels]");
  command->add_option("--validation-weights", a.validation_weights,
                      "For a validation file [the column of --weights]");
  command->add_option("--monitor", t.monitors, "Other objectives to measure after each epoch")
      ->delimiter(',')
      ->take_all();
  command->add_option("--patience", t.patience,
                      "Stop after this many epochs without a better validation loss");
  command->add_option("--lbfgs", t.lbfgs_iterations, "Iterations of L-BFGS after the epochs [0]");
  command->add_flag("--self-check,!--no-self-check", t.self_check,
                    "Test the gradient and the fast path before the first step [on]");
  add_reading(command, a)->required();
  add_preprocessing(command, a);
}

void add_sample(CLI::App& app, Arguments& a) {
  auto* command = add_command(app, a, "sample", "Draw samples; the chains start from --data if it is given");
  command->add_option("--out", a.out, "FILE.npy or FILE.png")->required();
  command->add_option("--count", a.count, "Samples, each from a chain of its own [100]")
      ->check(CLI::PositiveNumber);
  command->add_option("--steps", a.steps, "Transitions of each chain [1000]")->check(CLI::NonNegativeNumber);
  command->add_option("--sampler", a.sampler.method, "auto, gibbs, single-site, hmc or mala [auto]");
  command->add_option("--leapfrog", a.sampler.leapfrog_steps, "Steps in a trajectory of hmc [20]")
      ->check(CLI::PositiveNumber);
  command->add_option("--temperatures", a.sampler.temperatures, "More than 1 runs parallel tempering [1]")
      ->check(CLI::PositiveNumber);
  command->add_option("--least-beta", a.sampler.least_beta, "The hottest inverse temperature [0.05]");
  add_model(command, a, "--params");
  add_reading(command, a);
}

void add_restore(CLI::App& app, Arguments& a) {
  auto* command = add_command(app, a, "restore", "Take the noise out of pictures, and fill their gaps");
  auto& r = a.restoration;
  command->add_option("--data", a.data, "A PNG, or an array of pictures x height x width")->required();
  command->add_option("--out", a.out, "FILE.png or FILE.npy")->required();
  command->add_option("--noise", r.noise, "Its standard deviation, in the data's own units [0]")
      ->check(CLI::NonNegativeNumber);
  command->add_option("--mask", a.mask, "A PNG or an array that is 0 where a pixel is known");
  command->add_option("--weight", r.weight, "Of the energy against the data, in the search for a minimum [1]")
      ->check(CLI::PositiveNumber);
  command->add_option("--steps", r.steps, "Of that search, at most [100, or 300 with a mask]")
      ->check(CLI::PositiveNumber);
  add_model(command, a, "--params");
}

void add_annealing(CLI::App* command, Arguments& a) {
  command->add_option("--chains", a.likelihood.chains, "Annealing runs [100]")->check(CLI::PositiveNumber);
  command
      ->add_option("--temperatures", a.likelihood.temperatures,
                   "Steps of each run [20000 with Gibbs moves, else 2000]")
      ->check(CLI::PositiveNumber);
}

void add_measurements(CLI::App& app, Arguments& a) {
  auto* loglik = add_command(app, a, "loglik", "Measure log Z and the log-likelihood of data");
  loglik->add_option("--method", a.likelihood.method,
                     "exact, ais or raise [exact if a layer is small, else ais]");
  loglik->add_option("--base-data", a.base_data, "What annealing's base distribution is fitted to [--data]");
  add_annealing(loglik, a);
  add_model_and_data(loglik, a);

  auto* classify = add_command(app, a, "classify", "Measure a linear classifier on the hidden units' means");
  classify->add_option("--classifier", a.classifier.kind, "svm or logistic [svm]");
  classify->add_option("--penalties", a.classifier.penalties, "Those to choose from [0.1 down to 1e-5]")
      ->delimiter(',')
      ->take_all();
  classify->add_option("--validation", a.validation,
                       "Data, or a fraction of --data [a named set's own, else 0.2]");
  classify->add_option("--test", a.test, "Data, or a fraction of --data [a named set's own]");
  classify->add_option("--validation-labels", a.validation_labels,
                       "For a validation file [the column of --labels]");
  classify->add_option("--test-labels", a.test_labels, "For a test file [the column of --labels]");
  add_model_and_data(classify, a);

  auto* denoise = add_command(app, a, "denoise", "Measure how well corrupted rows are restored");
  denoise->add_option("--peak", a.noise.peak, "The signal's range, for PSNR [that of the data]")
      ->check(CLI::PositiveNumber);
  denoise->add_option("--out", a.out, "Write the table to FILE.csv");
  auto* novelty = add_command(app, a, "novelty", "Measure the free energy against the level of noise");
  novelty->add_option("--out", a.out, "Write each row's free energy to FILE.npy");
  for (auto* command : {denoise, novelty}) {
    command->add_option("--levels", a.noise.levels, "Of noise [0,0.1,...,0.5]")->delimiter(',')->take_all();
    add_model_and_data(command, a);
  }

  auto* report = add_command(app, a, "report", "Measure runs, and show them side by side on one page");
  report->add_option("folders", a.folders, "The runs' folders")->required()->take_all();
  report->add_option("--out", a.out, "FILE.html")->required();
  report->add_option("--skip", a.skipped_sections, "Sections to leave out, such as loglik,classify")
      ->delimiter(',')
      ->take_all()
      ->allow_extra_args(false);
  report->add_option("--steps", a.steps, "Transitions of each sample's chain [1000]")
      ->check(CLI::NonNegativeNumber);
  add_annealing(report, a);
  add_reading(report, a);
}

void add_commands(CLI::App& app, Arguments& a) {
  add_train(app, a);

  auto* loss = add_command(app, a, "loss", "Measure an objective on data");
  add_objective(loss, a)->required();
  loss->add_option("--gradient", a.gradient, "Write the gradient of each parameter to FILE.npz");
  add_model_and_data(loss, a);

  auto* encode = add_command(app, a, "encode", "Write the hidden units' means for each row");
  encode->add_option("--out", a.out, "FILE.npy")->required();
  encode->add_flag("--reconstruct", a.reconstruct, "Write the autoencoder's reconstructions instead");
  add_model_and_data(encode, a);

  add_sample(app, a);
  add_restore(app, a);
  add_measurements(app, a);

  auto* check = add_command(app, a, "check", "Test a model's derivations and gradients, at a small size");
  check->add_option("--objective", a.checked_objectives, "Objectives to check [all that suit]")
      ->delimiter(',')
      ->take_all();
  add_model(check, a, "--params");

  add_model(add_command(app, a, "explain", "Show what is derived from a model's energy, and by which path"),
            a, "--params");

  auto* data = add_command(app, a, "data", "Say what a data source holds, and convert it");
  data->add_option("--out", a.out, "Write the values to FILE.npy");
  add_reading(data, a, "source,--data")->required();
  add_preprocessing(data, a);

  auto* sweep = app.add_subcommand("sweep", "Train over a grid of settings and seeds, and tabulate the best");
  sweep->add_option("file", a.sweep_file, "The TOML file that describes the grid")->required();
  sweep->add_option("--out", a.out, "The sweep's folder; the same command continues it")->required();
  sweep->add_option("--jobs", a.jobs, "Cells at a time, on each rank [one for each core, or 1 on a GPU]")
      ->check(CLI::Range(1, 1024));
  sweep->add_option("--threads", a.threads, "Threads of each cell [cores / jobs]")
      ->check(CLI::Range(1, 1024));
  sweep->add_option("--device", a.device, "Where the cells compute: cpu, cuda or cuda:N [cpu]");
  sweep->add_flag("--json", a.json, "Print one JSON object on standard output");

  auto* project = app.add_subcommand("new", "Write a small project around an energy of your own");
  project->add_option("name", a.out, "Its folder, which also names the program and the model")->required();
  project->add_flag("--json", a.json, "Print one JSON object on standard output");
}

/// The words after the program's name, with any configuration file's flags put before the typed ones.
std::vector<std::string> expand_config(std::vector<std::string> words, CLI::App& app) {
  const auto* command = words.empty() ? nullptr : app.get_subcommand_no_throw(words.front());
  std::vector<std::string> flags;
  for (size_t i = 1;
       command != nullptr && command->get_option_no_throw("--config") != nullptr && i < words.size(); ++i) {
    const bool joined = words[i].starts_with("--config=");
    if (!joined && (words[i] != "--config" || i + 1 == words.size())) continue;
    const auto file = joined ? words[i].substr(9) : words[i + 1];
    const auto text = detail::read_file(file);
    std::ranges::copy(
        detail::naming_file(file, [&] { return flags_from(parse_config(text), app, *command); }),
        std::back_inserter(flags));
  }
  words.insert(words.begin() + (flags.empty() ? 0 : 1), flags.begin(), flags.end());
  return words;
}

void note_command(const CLI::App& app, Arguments& arguments) {
  const auto* command = app.get_subcommands().front();
  arguments.command = command->get_name();
  arguments.preprocessing_given = std::ranges::any_of(command->get_options(), [](const CLI::Option* option) {
    return option->get_group() == preprocessing_group && option->count() > 0;
  });
}

}  // namespace

Words flags_for(const std::string& command, const std::vector<ConfigEntry>& entries) {
  CLI::App app;
  Arguments unused;
  add_commands(app, unused);
  return flags_from(entries, app, *app.get_subcommand(command));
}

Arguments parse_words(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  CLI::App app;
  Arguments arguments;
  add_commands(app, arguments);
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    throw Error(error.what());
  }
  note_command(app, arguments);
  return arguments;
}

std::optional<int> parse_arguments(int argc, const char* const* argv, Arguments& arguments) {
  CLI::App app("Energy-based models, derived from their energy alone.",
               std::filesystem::path(argv[0]).filename());
  app.set_version_flag("--version", HARMONIUM_VERSION);
  app.require_subcommand(1);
  add_commands(app, arguments);
  try {
    auto words = expand_config({argv + 1, argv + argc}, app);
    if (words.empty()) words = {"--help"};
    if (!words.front().starts_with('-') && app.get_subcommand_no_throw(words.front()) == nullptr) {
      throw CLI::ValidationError(fmt::format("there is no command '{}'", words.front()));
    }
    std::ranges::reverse(words);  // as CLI11 takes them
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    return (detail::ranks::rank() == 0 ? app.exit(error) : error.get_exit_code()) == 0 ? 0 : 2;
  }
  note_command(app, arguments);
  arguments.command_line.assign(argv, argv + argc);
  return std::nullopt;
}

}  // namespace harmonium::cli
