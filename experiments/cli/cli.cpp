#include "harmonium/cli.hpp"

#include "commands.hpp"
#include "process.hpp"
#include "ranks/sharing.hpp"
#include "sweep/job.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace {

namespace ranks = detail::ranks;

struct Command {
  cli::Outcome (*run)(const cli::Arguments&);
  bool shared = false;  ///< Among the ranks; otherwise the first works alone.
};

void require_inputs_are_kept(const cli::Arguments& a) {
  for (const auto& output : {a.out, a.gradient}) {
    for (const auto& input : {a.params, a.data, a.mask, a.base_data, a.reading.labels, a.reading.weights}) {
      for (const auto& file : {input, input.substr(0, input.rfind(':'))}) {
        std::error_code missing;
        if (!std::filesystem::is_regular_file(output, missing) ||
            !std::filesystem::equivalent(output, file, missing))
          continue;
        detail::fail("{} is both read and written by this command; choose another name for the output",
                     output);
      }
    }
  }
}

int dispatch(int argc, const char* const* argv, const std::string& default_model) {
  const std::map<std::string, Command> commands{
      {"train", {cli::train_command, true}},   {"sample", {cli::sample_command, true}},
      {"loglik", {cli::loglik_command, true}}, {"sweep", {cli::sweep_command, true}},
      {"loss", {cli::loss_command}},           {"encode", {cli::encode_command}},
      {"check", {cli::check_command}},         {"explain", {cli::explain_command}},
      {"data", {cli::data_command}},           {"classify", {cli::classify_command}},
      {"denoise", {cli::denoise_command}},     {"novelty", {cli::novelty_command}},
      {"report", {cli::report_command}},       {"new", {cli::new_command}},
      {"restore", {cli::restore_command}}};
  cli::Arguments arguments;
  arguments.default_model = default_model;
  if (const auto status = cli::parse_arguments(argc, argv, arguments)) return *status;
  const auto& command = commands.at(arguments.command);
  const bool leads = ranks::leads();
  if (!command.shared) ranks::leave();
  if (!command.shared && !leads) return 0;
  require_inputs_are_kept(arguments);
  cli::set_up_process(arguments);
  const auto outcome = command.run(arguments);
  if (leads) {
    fmt::print("{}", arguments.json
                         ? outcome.fields.dump(-1, ' ', false, cli::json::error_handler_t::replace) + "\n"
                         : outcome.text);
  }
  return outcome.status;
}

/// An error that every rank met is told once. One that leaves others waiting ends the job.
int complain(const std::string& message) {
  if (!ranks::all_have_failed(std::chrono::seconds(10))) {
    fmt::print(stderr, "error on rank {}: {}\n", ranks::rank(), message);
    ranks::abort_job();
  }
  if (ranks::leads()) fmt::print(stderr, "error: {}\n", message);
  return 1;
}

}  // namespace

int run_cli(int argc, const char* const* argv, const std::string& default_model) {
  int status = 0;
  try {
    if (const auto job = cli::assigned_job()) return cli::carry_out(*job, default_model);
    ranks::join();
    status = dispatch(argc, argv, default_model);
  } catch (const std::bad_alloc&) {
    status = complain("out of memory; use less data, a smaller batch or a smaller model");
  } catch (const std::exception& error) {
    status = complain(detail::message_of(error));
  }
  std::fflush(stdout);
  ranks::leave();
  return status;
}

}  // namespace harmonium
