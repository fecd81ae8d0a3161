#include "harmonium/cli.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>

#include <csignal>

#include "commands.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"
#include "util/random.hpp"

namespace harmonium {
namespace {

void set_up_process(const cli::Arguments& arguments) {
  if (arguments.device != "cpu")
    detail::fail("this build computes on the CPU only, not on '{}'; use --device cpu", arguments.device);
  if (arguments.threads > 0) at::set_num_threads(arguments.threads);
  Generator(at::detail::getDefaultCPUGenerator())
      .set_state(detail::generator_for(arguments.seed, detail::Stream::parameters).get_state());
  detail::keep_freed_memory();
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes then fails the write, like a full disk.
}

void require_inputs_are_kept(const cli::Arguments& a) {
  for (const auto& output : {a.out, a.gradient}) {
    for (const auto& input : {a.params, a.data, a.base_data, a.reading.labels, a.reading.weights}) {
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

}  // namespace

int run_cli(int argc, const char* const* argv, const std::string& default_model) {
  const std::map<std::string, cli::Outcome (*)(const cli::Arguments&)> commands{
      {"train", cli::train_command},       {"loss", cli::loss_command},
      {"encode", cli::encode_command},     {"sample", cli::sample_command},
      {"check", cli::check_command},       {"explain", cli::explain_command},
      {"data", cli::data_command},         {"loglik", cli::loglik_command},
      {"classify", cli::classify_command}, {"denoise", cli::denoise_command},
      {"novelty", cli::novelty_command},   {"report", cli::report_command}};
  try {
    cli::Arguments arguments;
    arguments.default_model = default_model;
    if (const auto status = cli::parse_arguments(argc, argv, arguments)) return *status;
    require_inputs_are_kept(arguments);
    set_up_process(arguments);
    const auto outcome = commands.at(arguments.command)(arguments);
    fmt::print("{}", arguments.json
                         ? outcome.fields.dump(-1, ' ', false, cli::json::error_handler_t::replace) + "\n"
                         : outcome.text);
    return outcome.status;
  } catch (const std::bad_alloc&) {
    fmt::print(stderr, "error: out of memory; use less data, a smaller batch or a smaller model\n");
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", detail::message_of(error));
  }
  return 1;
}

}  // namespace harmonium
