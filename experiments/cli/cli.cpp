#include "harmonium/cli.hpp"

#include <ATen/Parallel.h>
#include <unistd.h>

#include <csignal>

#include "commands.hpp"
#include "mpi/job.hpp"
#include "ranks/sharing.hpp"
#include "runs/run_folder.hpp"
#include "saved/model_spec.hpp"
#include "util/random.hpp"

namespace harmonium {
namespace {

struct Command {
  cli::Outcome (*run)(const cli::Arguments&);
  bool shared = false;  ///< Among the ranks; otherwise the first works alone.
};

/// The inputs include the files of each run that the command reads, with that run's data.
void require_inputs_are_kept(const cli::Arguments& a) {
  auto inputs = detail::inputs_of(a.run);
  for (const auto& input :
       {a.run.model.params, a.mask, a.given, a.base_data, a.structure, a.mutants, a.sweep_file})
    inputs.insert(inputs.end(), {input, input.substr(0, input.rfind(':'))});
  const detail::Path params = a.run.model.params;
  std::vector<detail::Path> runs(a.folders.begin(), a.folders.end());
  if (!params.empty()) runs.push_back(std::filesystem::is_directory(params) ? params : params.parent_path());
  for (const auto& folder : runs) std::ranges::copy(detail::files_of_run(folder), std::back_inserter(inputs));
  for (const auto& output : {a.run.out, a.gradient, a.plmc_file}) {
    std::error_code missing;
    if (std::filesystem::is_regular_file(output, missing) && detail::is_among_files(output, inputs))
      detail::fail(
          "{} is both read and written, by this command or by the run that it reads; choose another name for "
          "the output",
          output);
  }
}

void set_up_process(const cli::Arguments& a) {
  tune_process();
  const int neighbours = ranks::transport().on_machine.count;
  // A sweep hands --threads on to its cells, and needs to know how many cores it has.
  if (a.run.threads > 0 && a.command != "sweep") {
    at::set_num_threads(a.run.threads);
  } else if (neighbours > 1 && std::getenv("OMP_NUM_THREADS") == nullptr) {
    at::set_num_threads(static_cast<int>(
        std::clamp<int64_t>(sysconf(_SC_NPROCESSORS_ONLN) / neighbours, 1, at::get_num_threads())));
  }
  detail::seed_default_generators(a.seed(), detail::chosen_device(a.run.model.device));
}

int dispatch(int argc, const char* const* argv, const std::string& default_model) {
  const std::map<std::string, Command> commands{{"train", {cli::train_command, true}},
                                                {"sample", {cli::sample_command, true}},
                                                {"loglik", {cli::loglik_command, true}},
                                                {"sweep", {cli::sweep_command, true}},
                                                {"loss", {cli::loss_command}},
                                                {"encode", {cli::encode_command}},
                                                {"check", {cli::check_command}},
                                                {"explain", {cli::explain_command}},
                                                {"data", {cli::data_command}},
                                                {"classify", {cli::classify_command}},
                                                {"denoise", {cli::denoise_command}},
                                                {"novelty", {cli::novelty_command}},
                                                {"report", {cli::report_command}},
                                                {"new", {cli::new_command}},
                                                {"couplings", {cli::couplings_command}},
                                                {"mutations", {cli::mutations_command}},
                                                {"errors", {cli::errors_command}},
                                                {"restore", {cli::restore_command}},
                                                {"decode", {cli::decode_command}},
                                                {"impute", {cli::impute_command}},
                                                {"predict", {cli::predict_command}},
                                                {"reconstruct", {cli::reconstruct_command}},
                                                {"assess", {cli::assess_command}},
                                                {"compare", {cli::compare_command}},
                                                {"efficiency", {cli::efficiency_command}}};
  cli::Arguments arguments;
  arguments.run.model.default_name = default_model;
  if (const auto status = cli::parse_arguments(argc, argv, arguments)) return *status;
  const auto& command = commands.at(arguments.command);
  const bool leads = ranks::leads();
  if (!command.shared) ranks::leave();
  if (!command.shared && !leads) return 0;
  require_inputs_are_kept(arguments);
  set_up_process(arguments);
  const auto outcome = command.run(arguments);
  if (leads) {
    const auto text = arguments.json
                          ? outcome.fields.dump(-1, ' ', false, cli::json::error_handler_t::replace) + "\n"
                          : outcome.text;
    std::fwrite(text.data(), 1, text.size(), stdout);
  }
  return outcome.status;
}

}  // namespace

int run_cli(int argc, const char* const* argv, const std::string& default_model) {
  if (const auto status = serve_sweeps(argc, argv)) return *status;
  int status = 1;
  try {
    ranks::join();
    status = dispatch(argc, argv, default_model);
  } catch (const std::exception& error) {
    // An error that every rank met is told once. One that leaves others waiting ends the job.
    const auto message = detail::message_of(error);
    ranks::transport().fail_together(message, std::chrono::seconds(10));
    if (ranks::leads()) fmt::print(stderr, "error: {}\n", message);
  }
  if ((std::fflush(stdout) != 0 || std::ferror(stdout) != 0) && status == 0) {
    std::perror("error: cannot write to the standard output");
    status = 1;
  }
  const bool alone = ranks::count() == 1;
  ranks::leave();
  // A shell ends its loop only if the program died of the signal.
  if (constexpr int signalled = 128; alone && status > signalled) {
    std::signal(status - signalled, SIG_DFL);
    std::raise(status - signalled);
  }
  return status;
}

}  // namespace harmonium
