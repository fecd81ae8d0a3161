#include <c10/util/ScopeExit.h>

#include <chrono>

#include "commands.hpp"
#include "data/pictures.hpp"
#include "files/png.hpp"
#include "interruption.hpp"
#include "ranks/sharing.hpp"
#include "report/tiles.hpp"
#include "run_inputs.hpp"
#include "training/trainer.hpp"
#include "util/progress.hpp"

namespace harmonium::cli {
namespace {

using Clock = std::chrono::steady_clock;

namespace ranks = detail::ranks;

/// Only the first rank has the folder.
std::unique_ptr<RunFolder> open_folder(const Arguments& arguments) {
  std::unique_ptr<RunFolder> folder;
  ranks::on_leader(
      [&] { folder = std::make_unique<RunFolder>(arguments.out, arguments.resume || arguments.overwrite); });
  return folder;
}

std::string describe(const EpochReport& report) {
  auto line = fmt::format("epoch {:>4}  step {:>6}  {:6.1f} s  loss {:<11.6g}", report.epoch, report.step,
                          report.seconds, report.metrics.at("loss"));
  if (report.metrics.contains("validation_loss"))
    line += fmt::format(" validation {:.6g}", report.metrics.at("validation_loss"));
  return line;
}

class Run {
 public:
  explicit Run(const Arguments& arguments)
      : arguments_(arguments),
        folder_(open_folder(arguments)),
        inputs_(arguments),
        trainer_(*inputs_.saved.model, *inputs_.objective, inputs_.data, training_options()),
        settings_(inputs_.settings(arguments, trainer_.options())) {}

  Outcome carry_out() {
    const Interruption interruption;
    start();
    auto saved_at = Clock::now();
    while (!trainer_.done() && stopped_by_ == 0) {
      keeping_last_good([&] { trainer_.advance(); });
      bar_.show(static_cast<double>(trainer_.step()) /
                static_cast<double>(std::max<int64_t>(1, trainer_.total_steps())));
      // The ranks must stop and save after the same step.
      const bool due =
          std::chrono::duration<double>(Clock::now() - saved_at).count() >= arguments_.checkpoint_seconds;
      std::array<float, 3> votes{due ? 1.0F : 0, Interruption::signal() == SIGINT ? 1.0F : 0,
                                 Interruption::signal() == SIGTERM ? 1.0F : 0};
      ranks::sum(votes.data(), votes.size());
      stopped_by_ = votes[1] > 0 ? SIGINT : votes[2] > 0 ? SIGTERM : 0;
      if (votes[0] == 0 || stopped_by_ != 0) continue;
      save();
      saved_at = Clock::now();
    }
    save();
    Outcome result{{}, "", trainer_.done() ? 0 : 128 + stopped_by_};
    ranks::on_leader([&] { summarise(result); });
    return result;
  }

 private:
  TrainOptions training_options() {
    auto options = arguments_.training;
    options.seed = arguments_.seed;
    options.initialise = arguments_.params.empty();
    options.validation = inputs_.validation;
    options.on_epoch = [this](const EpochReport& report) {
      constexpr int64_t most_lines = 40;
      const auto total = trainer_.options().epochs + trainer_.options().lbfgs_iterations;
      if (report.epoch % (1 + total / most_lines) == 0 || report.epoch == total) bar_.print(describe(report));
    };
    return options;
  }

  void start() {
    // How the data are named and read may change, since their values are compared. Where the work is done
    // moves only the rounding and the random draws.
    std::vector<std::string> free{"data",
                                  "validation",
                                  "labels",
                                  "weights",
                                  "validation-labels",
                                  "validation-weights",
                                  "drop-columns",
                                  "drop-missing",
                                  "separator",
                                  "decimal",
                                  "header",
                                  "skip-lines",
                                  "started in",
                                  "ranks",
                                  "device",
                                  "threads"};
    const auto& options = trainer_.options();
    if (!detail::has_horizon(options.schedule) && options.lbfgs_iterations == 0) free.emplace_back("epochs");
    if (const auto checkpoint = arguments_.resume ? shared_checkpoint(free) : std::nullopt) {
      detail::naming_file(arguments_.out, [&] { trainer_.restore(*checkpoint); });
      bar_.print(fmt::format("resuming at step {} of {}", trainer_.step(), trainer_.total_steps()));
      return;
    }
    const auto& steps = settings_.at("preprocessing");
    bar_.print(fmt::format("training {} by {} on {} rows of {} columns{}, for {} epochs", inputs_.saved.name,
                           arguments_.objective, inputs_.data.rows(), inputs_.data.values.size(1),
                           steps.empty() ? "" : " (" + steps + ")", options.epochs));
    // An earlier run is replaced only once this one is known to be able to start.
    trainer_.advance();
    save();
    ranks::on_leader([&] { folder_->remove_pictures(); });
  }

  /// The first rank reads it, so the others need not see the folder.
  std::optional<detail::TensorFile> shared_checkpoint(const std::vector<std::string>& free) {
    std::optional<detail::TensorFile> checkpoint;
    ranks::on_leader([&] { checkpoint = folder_->checkpoint(settings_, free); });
    if (ranks::count() == 1) return checkpoint;
    const auto bytes = ranks::gather(checkpoint ? detail::format_safetensors(*checkpoint) : "").front();
    return bytes.empty() ? std::nullopt : std::optional(detail::parse_safetensors(bytes));
  }

  void keeping_last_good(const std::function<void()>& work) {
    try {
      work();
    } catch (const detail::Diverged& error) {
      if (!folder_) throw;
      save_results(trainer_.last_good());
      throw detail::Diverged(
          fmt::format("{}. The last good model is in {}", error.what(), folder_->model_file().string()));
    }
  }

  /// The checkpoint goes first: everything else can be written again from it.
  void save() {
    keeping_last_good([&] { trainer_.require_sound(); });
    ranks::on_leader([&] {
      folder_->save_checkpoint(trainer_.checkpoint(), settings_);
      save_results(trainer_.current());
    });
  }

  void save_results(const NamedTensors& values) {
    const auto put_back =
        c10::make_scope_exit([this, iterate = trainer_.install(values)] { trainer_.install(iterate); });
    folder_->save_results(inputs_.saved, settings_, trainer_.summary().history);
  }

  void summarise(Outcome& result) {
    const auto summary = trainer_.summary();
    const auto& last = summary.history.back();
    const bool finished = trainer_.done();
    result.fields = summary.history.at(summary.kept_epoch).metrics;
    result.fields.update({{"model", folder_->model_file().string()},
                          {"epochs", last.epoch},
                          {"steps", trainer_.step()},
                          {"seconds", last.seconds},
                          {"finished", finished},
                          {"reason", finished ? summary.reason : "interrupted"}});
    if (!finished) {
      result.text =
          fmt::format("interrupted and saved at step {}; repeat the command with --resume to continue\n",
                      trainer_.step());
      return;
    }
    result.text = fmt::format("{}; the model of epoch {} is in {}\n", summary.reason, summary.kept_epoch,
                              folder_->model_file().string());
    if (!detail::picture_shape(inputs_.saved.preprocessing.input_shape())) return;
    trainer_.install(trainer_.last_good());
    for (const auto& [parameter, picture] : detail::draw_filters(inputs_.saved, {})) {
      const auto file = folder_->path() / fmt::format("filters-{}.png", parameter);
      detail::write_file(file, detail::format_png(picture));
      result.text += fmt::format("filters are drawn in {}\n", file.string());
    }
  }

  const Arguments& arguments_;
  detail::ProgressBar bar_{"training"};
  std::unique_ptr<RunFolder> folder_;
  RunInputs inputs_;
  detail::Trainer trainer_;
  Settings settings_;
  int stopped_by_ = 0;  // a signal
};

}  // namespace

Outcome train_command(const Arguments& arguments) { return Run(arguments).carry_out(); }

}  // namespace harmonium::cli
