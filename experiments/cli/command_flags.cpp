#include <CLI/CLI.hpp>

#include "arguments.hpp"
#include "registry/registry.hpp"
#include "util/fail.hpp"

// The commands, and the flags that each takes.
namespace harmonium::cli {
namespace {

using detail::add_model_flags;
using detail::add_preprocessing_flags;
using detail::add_reading_flags;

CLI::App* add_command(CLI::App& app, Arguments& a, const char* name, const char* description) {
  auto* command = app.add_subcommand(name, description);
  command->option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  command->add_flag("--json", a.json, "Print one JSON object on standard output");
  detail::add_process_flags(*command, a.run);
  command->add_option("--config", "TOML file of flags; those on the command line win")->type_name("FILE");
  return command;
}

void add_model_and_data(CLI::App* command, Arguments& a) {
  add_model_flags(*command, a.run);
  add_reading_flags(*command, a.run.data);
  command->get_option("--data")->required();
  add_preprocessing_flags(*command, a.run.data);
}

void add_train(CLI::App& app, Arguments& a) {
  auto* command = add_command(app, a, "train", "Train a model, and save the run in a folder");
  detail::add_run_flags(*command, a.run);
  for (const auto* flag : {"--out", "--data"}) command->get_option(flag)->required();
}

void add_autoencoder(CLI::App& app, Arguments& a) {
  auto* encode = add_command(app, a, "encode", "Write the hidden units' means for each row");
  auto* decode =
      add_command(app, a, "decode", "Write the visible units' means for each row of codes in --data");
  auto* reconstruct = add_command(app, a, "reconstruct", "Encode and decode each row, and measure the error");
  for (auto* command : {encode, decode, reconstruct})
    command->add_option("--out", a.run.out, "FILE.npy or FILE.csv")->required();
  encode->add_flag("--reconstruct", a.reconstruct, "Write the autoencoder's reconstructions instead");
  for (auto* command : {encode, reconstruct}) add_model_and_data(command, a);
  add_model_flags(*decode, a.run);
  add_reading_flags(*decode, a.run.data);
  decode->get_option("--data")->required();
  decode->get_option("--preprocessed")->description("Leave the result in the model's own space");
}

void add_sampler_flags(CLI::App* command, Arguments& a) {
  command->add_option("--sampler", a.sampling.sampler.method,
                      "auto, gibbs, single-site, gwg, hmc, mala, mixed or langevin [auto]");
  command->add_option("--leapfrog", a.sampling.sampler.leapfrog_steps, "Steps in a trajectory of hmc [20]")
      ->check(CLI::PositiveNumber);
  command
      ->add_option("--temperatures", a.sampling.sampler.temperatures,
                   "More than 1 adds parallel tempering to every move [1]")
      ->check(CLI::PositiveNumber);
  command->add_option("--least-beta", a.sampling.sampler.least_beta,
                      "The hottest inverse temperature [0.05]");
  command->add_option("--step-size", a.langevin["step_size"],
                      "Of langevin: v moves by this times the score [0.01]");
  command->add_option("--noise", a.langevin["noise"],
                      "Of langevin: the deviation of each step's noise [the root of twice the step size]");
  command->add_option("--clamp", a.langevin["clamp"],
                      "Of langevin: LOW,HIGH, the range that the units are kept in [none]");
  command->add_flag_callback(
      "--plain", [&a] { a.sampling.temper = false; },
      "Run chains of exactly --steps, with no search for modes, whether they mix or not");
}

void add_questions(CLI::App& app, Arguments& a) {
  auto* impute = add_command(app, a, "impute", "Fill in the missing cells of a table");
  impute->add_option("--out", a.run.out, "FILE.csv or FILE.npy")->required();
  impute
      ->add_option("--draws", a.conditioning.draws,
                   "Write this many copies, each filled by a draw, not by means and modes")
      ->check(CLI::PositiveNumber);
  auto* predict =
      add_command(app, a, "predict", "Predict one column from the others, with probabilities or intervals");
  predict->add_option("--target", a.run.target,
                      "A column's name or number [the labels of a model that has them]");
  predict->add_option("--level", a.level, "The probability inside an interval [0.9]");
  predict->add_option("--out", a.run.out, "FILE.csv [the terminal]");
  for (auto* command : {impute, predict}) {
    command
        ->add_option("--steps", a.conditioning.steps,
                     "Of each chain at least, where the answer is not exact [150]")
        ->check(CLI::PositiveNumber);
    command->add_option("--chains", a.conditioning.chains, "For each row [up to 32]")
        ->check(CLI::PositiveNumber);
    add_sampler_flags(command, a);
    add_model_flags(*command, a.run);
    add_reading_flags(*command, a.run.data);
    command->get_option("--data")->required();
  }
}

void add_sample(CLI::App& app, Arguments& a) {
  auto* command =
      add_command(app, a, "sample", "Draw samples; --data shows the search for modes where to start");
  command->add_option("--out", a.run.out, "FILE.npy, FILE.csv, FILE.png or FILE.fasta")->required();
  command->add_option("--given", a.given, "Rows whose missing cells are drawn, and whose others are held");
  command
      ->add_option("--count", a.sampling.count,
                   "Samples, each from a chain of its own [100, or 1 for each row of --given]")
      ->check(CLI::PositiveNumber)
      ->each([&a](const std::string& count) { a.conditioning.draws = std::stoll(count); });
  command->add_option("--steps", a.sampling.steps, "Transitions of each chain, at least [1000]")
      ->check(CLI::NonNegativeNumber)
      ->each([&a](const std::string& /*steps*/) { a.steps_given = true; });
  add_sampler_flags(command, a);
  add_model_flags(*command, a.run);
  add_reading_flags(*command, a.run.data);
}

void add_restore(CLI::App& app, Arguments& a) {
  auto* command = add_command(app, a, "restore", "Take the noise out of pictures, and fill their gaps");
  auto& r = a.restoration;
  command->add_option("--data", a.run.data.source, "A PNG, or an array of pictures x height x width")
      ->required();
  command->add_option("--out", a.run.out, "FILE.png or FILE.npy")->required();
  command
      ->add_option("--noise", r.noise,
                   "Its standard deviation, in the data's own units [estimated; 0 with a mask]")
      ->check(CLI::NonNegativeNumber);
  command->add_option("--mask", a.mask, "A PNG or an array that is 0 where a pixel is known");
  command->add_flag("--draw", r.draw, "Give a draw from the posterior, and not its mean");
  command->add_option("--weight", r.weight, "Of the energy against the data, in the search for a minimum [1]")
      ->check(CLI::PositiveNumber);
  command->add_option("--steps", r.steps, "Of that search, at most [100, or 300 with a mask]")
      ->check(CLI::PositiveNumber);
  add_model_flags(*command, a.run);
}

void add_annealing(CLI::App* command, Arguments& a) {
  command->add_option("--chains", a.likelihood.chains, "Annealing runs from each base [100]")
      ->check(CLI::PositiveNumber);
  command
      ->add_option("--temperatures", a.likelihood.temperatures,
                   "Steps of each run [as many as two annealings need to agree]")
      ->check(CLI::PositiveNumber);
}

void add_measurements(CLI::App& app, Arguments& a) {
  auto* loglik = add_command(app, a, "loglik", "Measure log Z and the log-likelihood of data");
  loglik->add_option(
      "--method", a.likelihood.method,
      "exact, ais, raise, or own for a model over levels of noise [exact if a layer is small, else ais]");
  loglik->add_option("--base-data", a.base_data, "What annealing's base distribution is fitted to [--data]");
  add_annealing(loglik, a);
  add_model_and_data(loglik, a);

  auto* classify = add_command(app, a, "classify", "Measure a linear classifier on the hidden units' means");
  classify->add_option("--classifier", a.classifier.kind, "svm or logistic [svm]");
  classify->add_option("--penalties", a.classifier.penalties, "Those to choose from [0.1 down to 1e-5]")
      ->delimiter(',')
      ->take_all();
  classify->add_option("--validation", a.run.data.validation,
                       "Data, or a fraction of --data [a named set's own, else 0.2]");
  classify->add_option("--test", a.run.data.test, "Data, or a fraction of --data [a named set's own]");
  classify->add_option("--validation-labels", a.run.data.validation_labels,
                       "For a validation file [the column of --labels]");
  classify->add_option("--test-labels", a.run.data.test_labels, "For a test file [the column of --labels]");
  add_model_and_data(classify, a);

  auto* denoise = add_command(app, a, "denoise", "Measure how well corrupted rows are restored");
  denoise->add_option("--peak", a.noise.peak, "The signal's range, for PSNR [that of the data]")
      ->check(CLI::PositiveNumber);
  denoise->add_option("--out", a.run.out, "Write the table to FILE.csv");
  auto* novelty = add_command(app, a, "novelty", "Measure the free energy against the level of noise");
  novelty->add_option("--out", a.run.out, "Write each row's free energy to FILE.npy or FILE.csv");
  for (auto* command : {denoise, novelty}) {
    command->add_option("--levels", a.noise.levels, "Of noise [0,0.1,...,0.5]")->delimiter(',')->take_all();
    add_model_and_data(command, a);
  }

  auto* report = add_command(app, a, "report", "Measure runs, and show them side by side on one page");
  report->add_option("folders", a.folders, "The runs' folders")->required()->take_all();
  report->add_option("--out", a.run.out, "FILE.html")->required();
  report->add_option("--skip", a.skipped_sections, "Sections to leave out, such as loglik,classify")
      ->delimiter(',')
      ->take_all()
      ->allow_extra_args(false);
  report->add_option("--steps", a.sampling.steps, "Transitions of each sample's chain, at least [1000]")
      ->check(CLI::NonNegativeNumber);
  add_annealing(report, a);
  add_reading_flags(*report, a.run.data);
}

void add_statistics(CLI::App& app, Arguments& a) {
  auto* assess = add_command(app, a, "assess", "Test whether a model fits held-out rows, and say where not");
  assess->add_flag_callback(
      "--no-modes", [&a] { a.weigh_modes = false; },
      "Do not anneal samples to test the weights of separated modes");
  assess->add_option("--out", a.run.out, "Write each row's residual to FILE.csv");
  add_model_and_data(assess, a);

  auto* compare = add_command(app, a, "compare", "Say which of several runs does better on the same rows");
  compare->add_option("folders", a.folders, "The runs' folders, or saved models")->required()->take_all();
  compare->add_option("--method", a.likelihood.method,
                      "Of log Z, as for loglik, or none for no likelihood [auto]");
  compare->add_option("--out", a.run.out, "Write the table to FILE.csv");
  add_annealing(compare, a);
  add_reading_flags(*compare, a.run.data);
  compare->get_option("--data")->required();

  auto* efficiency = add_command(app, a, "efficiency",
                                 "Say how precise each estimator is for a model, beside maximum likelihood");
  efficiency
      ->add_option("--objective", a.objectives, "Estimators [those of pl, rm, mpf, gsm and sm that suit]")
      ->delimiter(',')
      ->take_all();
  efficiency->add_option("--count", a.draws, "Samples, where the states are too many to list [20000]")
      ->check(CLI::PositiveNumber);
  add_model_flags(*efficiency, a.run);
}

void add_interpretation(CLI::App& app, Arguments& a) {
  auto* couplings =
      add_command(app, a, "couplings", "Score each pair of sites or units, for contacts and networks");
  couplings
      ->add_option("--out", a.run.out,
                   "FILE.csv of i,j,score and any names, or FILE.couplings or FILE.txt in plmc's layout")
      ->required();
  couplings->add_option("--plmc", a.plmc_file, "Also write plmc's layout to this file");
  for (auto* command : {couplings, app.get_subcommand("report")})
    command
        ->add_option("--structure", a.structure,
                     "Known contacts: lines of two sites and, last, their distance")
        ->group("Options");

  auto* mutations = add_command(app, a, "mutations", "Score mutants by F(wild type) - F(mutant)");
  mutations->add_option("--mutants", a.mutants,
                        "A file that lists them, or a list such as V29A,V29A:K30R [all single ones]");
  mutations->add_option("--measured", a.measured, "A column of that file, to correlate the scores with");
  mutations->add_option("--wild-type", a.wild_type,
                        "Its letter at each site [the focus sequence, or the first]");
  mutations->add_option("--out", a.run.out, "FILE.csv [the terminal]");

  auto* errors = add_command(app, a, "errors", "Give a model's parameters standard errors and intervals");
  errors->add_option("--objective", a.run.objective, "The one that the model minimises [that of its run]");
  errors->add_option("--level", a.level, "The probability inside an interval [0.95]")
      ->check(CLI::Range(0.0, 1.0));
  errors->add_option("--entries", a.entries, "Parameters or entries, such as 'J[0 1],J[2 :],field' [all]")
      ->delimiter(',')
      ->take_all();
  errors->preparse_callback([&a](size_t /*words*/) { a.level = 0.95; });
  errors->add_option("--out", a.run.out, "FILE.csv [the terminal]");

  for (auto* command : {couplings, mutations, errors}) add_model_flags(*command, a.run);
  for (auto* command : {couplings, errors}) add_reading_flags(*command, a.run.data);
  couplings->get_option("--data")->description(
      "Rows around which effective couplings are found [the wild type, or samples]");
  errors->get_option("--data")->required();
}

}  // namespace

void add_commands(CLI::App& app, Arguments& a) {
  add_train(app, a);

  auto* loss = add_command(app, a, "loss", "Measure an objective on data");
  loss->add_option("--objective", a.run.objective,
                   fmt::format("One of {}", fmt::join(detail::all_objective_names(), ", ")))
      ->required();
  loss->add_option("--gradient", a.gradient, "Write the gradient of each parameter to FILE.npz");
  add_model_and_data(loss, a);

  add_autoencoder(app, a);
  add_sample(app, a);
  add_questions(app, a);
  add_restore(app, a);
  add_measurements(app, a);
  add_statistics(app, a);
  add_interpretation(app, a);

  auto* check = add_command(app, a, "check", "Test a model's derivations and gradients, at a small size");
  check->add_option("--objective", a.objectives, "Objectives to check [all that suit]")
      ->delimiter(',')
      ->take_all();
  add_model_flags(*check, a.run);

  auto* explain =
      add_command(app, a, "explain", "Show what is derived from a model's energy, and by which path");
  explain->add_option("--out", a.run.out, "Write the formulas to FILE.tex, or as plain PyTorch to FILE.py");
  explain->add_flag("--tape", a.tape, "Also list the compiled steps of the fast path");
  add_model_flags(*explain, a.run);

  auto* data = add_command(app, a, "data", "Say what a data source holds, and convert it");
  data->add_option("--out", a.run.out, "Write the values to FILE.npy");
  add_reading_flags(*data, a.run.data, "source,--data");
  data->get_option("--data")->required();
  add_preprocessing_flags(*data, a.run.data);

  auto* sweep = app.add_subcommand("sweep", "Train over a grid of settings and seeds, and tabulate the best");
  sweep->add_option("file", a.sweep_file, "The TOML file that describes the grid")->required();
  sweep->add_option("--out", a.run.out, "The sweep's folder; the same command continues it")->required();
  sweep->add_option("--jobs", a.jobs, "Cells at a time, on each rank [one for each core, or 1 on a GPU]")
      ->check(CLI::Range(1, 1024));
  sweep->add_option("--threads", a.run.threads, "Threads of each cell [cores / jobs]")
      ->check(CLI::Range(1, 1024));
  sweep->add_option("--device", a.run.model.device, "Where the cells compute: cpu, cuda or cuda:N [cpu]");
  sweep->add_flag("--json", a.json, "Print one JSON object on standard output");

  auto* project = app.add_subcommand("new", "Write a small project around an energy of your own");
  project->add_option("name", a.run.out, "Its folder, which also names the program and the model")
      ->required();
  project->add_flag("--json", a.json, "Print one JSON object on standard output");
}

}  // namespace harmonium::cli
