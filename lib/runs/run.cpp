#include "runs/run.hpp"

#include <ATen/Parallel.h>
#include <c10/util/ScopeExit.h>

#include <chrono>

#include "files/staged_file.hpp"
#include "harmonium/model_file.hpp"
#include "harmonium/sampled.hpp"
#include "ranks/sharing.hpp"
#include "rows/chunks.hpp"
#include "rows/row_stream.hpp"
#include "runs/application.hpp"
#include "runs/checkpoint.hpp"
#include "runs/held_out.hpp"
#include "runs/model_defaults.hpp"
#include "runs/rivals.hpp"
#include "runs/run_penalties.hpp"
#include "runs/streaming.hpp"
#include "runs/trivial_model.hpp"
#include "saved/model_spec.hpp"
#include "terminal/interruption.hpp"
#include "terminal/observer.hpp"
#include "util/autograd.hpp"
#include "util/random.hpp"

namespace harmonium {
namespace detail {
namespace {

using Clock = std::chrono::steady_clock;

/// Only the first rank has the folder.
std::unique_ptr<RunFolder> open_folder(const RunSpec& spec) {
  std::unique_ptr<RunFolder> folder;
  ranks::on_leader([&] {
    folder = std::make_unique<RunFolder>(spec.out, spec.resume || spec.overwrite);
    folder->require_not_written(inputs_of(spec));
  });
  return folder;
}

/// The first rank reads them, so the others need not see the folder.
std::optional<Settings> resumed_settings(const RunSpec& spec, const RunFolder* folder) {
  std::optional<Settings> settings;
  if (spec.resume) ranks::on_leader([&] { settings = folder->saved_settings(); });
  if (ranks::count() == 1) return settings;
  const auto bytes = ranks::transport().gather(settings ? format_safetensors({{}, *settings}) : "").front();
  return bytes.empty() ? std::nullopt : std::optional(parse_safetensors(bytes).metadata);
}

std::string describe(const EpochReport& report) {
  auto line = fmt::format("epoch {:>4}  step {:>6}  {:6.1f} s  loss {:<11.6g}", report.epoch, report.step,
                          report.seconds, report.metrics.at("loss"));
  if (report.metrics.contains("validation_loss"))
    line += fmt::format(" validation {:.6g}", report.metrics.at("validation_loss"));
  if (report.metrics.contains("validation_nll"))
    line += fmt::format("  log-likelihood {:.5g}", -report.metrics.at("validation_nll"));
  return line;
}

/// The ranks must stop and save after the same step.
std::array<bool, 5> on_any_rank(std::array<bool, 5> conditions) {
  std::array<float, 5> votes{};
  std::ranges::copy(conditions, votes.begin());
  ranks::transport().sum(votes.data(), votes.size());
  std::ranges::transform(votes, conditions.begin(), [](float count) { return count > 0; });
  return conditions;
}

class Run {
 public:
  Run(const RunSpec& spec, const MakeInputs& inputs, const Observer& observer)
      : observer_(completed(observer)),
        folder_(open_folder(spec)),
        resumed_(resumed_settings(spec, folder_.get())),
        inputs_(inputs(resumed_)),
        spec_(inputs_.spec),
        stops_(spec.training.epochs < 0),
        trainer_(*inputs_.saved.model, *inputs_.objective, inputs_.data, training_options()),
        settings_(inputs_.settings(trainer_.options())) {
    if (!inputs_.auto_defaults.held_out || inputs_.validation.rows() == 0 || trainer_.selects() ||
        spec_.training.solve > 0 || has_penalties(spec_) ||
        only_makes_samples(inputs_.objective->traits().sampler) || inputs_.objective->traits().updates_itself)
      return;
    auto early_stopping = early_stopping_for(inputs_);
    early_stopping.stops = stops_;
    trainer_.select_by(early_stopping);
  }

  RunSummary carry_out() {
    std::optional<Interruption> interruption(observer_.catches_signals);
    const RunThreads threads(spec_, *inputs_.saved.model, inputs_.auto_defaults);
    if (threads.only_one()) settings_["threads"] = "1";
    start();
    auto saved_at = Clock::now();
    while (!trainer_.done()) {
      keeping_last_good([&] { trainer_.advance(); });
      observer_.on_progress(trainer_.share_done());
      const auto [due, asked] = look_up(saved_at);
      if (asked || signal_ != 0) break;
      if (!due) continue;
      save();
      saved_at = Clock::now();
    }
    save();
    look_up(saved_at);
    interruption.reset();  // All is saved, so a signal may now end the process as usual.
    RunSummary summary{trainer_.summary(), trainer_.step(), trainer_.done() && signal_ == 0, signal_};
    if (summary.finished) {
      trainer_.install(trainer_.last_good());
      trainer_.require_valid_result();
    }
    if (summary.finished && inputs_.auto_defaults.chains) summary.held_out = held_out();
    summary.exact = is_exact(*inputs_.saved.model);
    ranks::on_leader([&] {
      summary.model_file = folder_->model_file();
      if (!summary.finished) return;
      for (const auto& application : applications())
        std::ranges::copy(application->draw(inputs_.saved, folder_->path()),
                          std::back_inserter(summary.pictures));
    });
    return summary;
  }

 private:
  /// Notes a signal. Returns whether a checkpoint is due, and whether the observer asks to stop.
  std::pair<bool, bool> look_up(Clock::time_point saved_at) {
    const auto [due, asked, interrupted, terminated, hung_up] = on_any_rank(
        {std::chrono::duration<double>(Clock::now() - saved_at).count() >= spec_.checkpoint_seconds,
         observer_.should_stop(), Interruption::signal() == SIGINT, Interruption::signal() == SIGTERM,
         Interruption::signal() == SIGHUP});
    signal_ = interrupted ? SIGINT : terminated ? SIGTERM : hung_up ? SIGHUP : 0;
    return {due, asked};
  }

  TrainOptions training_options() {
    settle_penalties(inputs_, resumed_, observer_);
    auto options = spec_.training;
    options.self_check =
        options.self_check && !checked_in_small(spec_, inputs_.saved.name, *inputs_.saved.model);
    options.initialise = spec_.model.params.empty();
    options.validation = inputs_.validation;
    options.on_epoch = [this](const EpochReport& report) {
      if (spec_.training.on_epoch) spec_.training.on_epoch(report);
      constexpr int64_t most_lines = 40;
      // A solver seldom needs a fifth of its passes.
      const auto total =
          trainer_.options().epochs + trainer_.options().lbfgs_iterations + trainer_.options().solve / 5;
      if (report.epoch % (1 + total / most_lines) == 0 || report.epoch == total ||
          report.metrics.contains("validation_nll"))
        observer_.on_message(describe(report));
    };
    return options;
  }

  void start() {
    auto free = settings_that_may_change();
    free.insert(free.end(), {"started in", "ranks"});
    const auto& options = trainer_.options();
    if (!settings_.contains("columns")) free.emplace_back("columns");
    if (!has_horizon(options.schedule) && trainer_.whole_passes() == 0) free.emplace_back("epochs");
    if (const auto checkpoint = spec_.resume ? shared_checkpoint(free) : std::nullopt) {
      naming_file(spec_.out, [&] { trainer_.restore(state_of(*checkpoint)); });
      ranks::on_leader([&] { write_staged_files_in(folder_->path()); });
      observer_.on_message(fmt::format("resuming at step {} of {}", trainer_.step(), trainer_.total_steps()));
      return;
    }
    const bool only_passes = options.epochs == 0 && trainer_.whole_passes() > 0;
    const auto& steps = settings_.at("preprocessing");
    observer_.on_message(fmt::format(
        "training {} by {} on {} rows of {} columns{}, for {}{}", inputs_.saved.name, spec_.objective,
        all_rows(inputs_.data), inputs_.data.values.size(1), steps.empty() ? "" : " (" + steps + ")",
        (trainer_.selects() && stops_) || only_passes ? "up to " : "",
        only_passes ? fmt::format("{} {}", trainer_.whole_passes(),
                                  options.solve > 0 ? "passes of a solver, since the loss is quadratic"
                                                    : "iterations of L-BFGS")
                    : fmt::format("{} epochs", options.epochs)));
    describe_data();
    if (only_makes_samples(inputs_.objective->traits().sampler))
      observer_.on_message(
          "the chains have less noise than Langevin dynamics needs, so they learn to make samples, and the "
          "energy is no density of the data");
    // An earlier run is replaced only once this one is known to be able to start.
    trainer_.advance();
    ranks::on_leader([&] { write_staged_files_in(folder_->path()); });
    save();
    ranks::on_leader([&] { folder_->remove_leftovers(inputs_of(spec_)); });
  }

  void describe_data() const {
    if (inputs_.data.stream)
      observer_.on_message(fmt::format("the rows stay on disk, and are read {} at a time",
                                       std::min(all_rows(inputs_.data), inputs_.data.stream->window_rows())));
    if (inputs_.validation.source_rows.defined())
      observer_.on_message(fmt::format("{} more rows are held out; --validation none trains on all",
                                       inputs_.validation.rows()));
    for (const auto& application : applications()) {
      for (const auto& line : application->describe(inputs_)) observer_.on_message(line);
    }
  }

  /// Where the validation rows choose the result, the trivial model is one of the candidates. It is none
  /// under mcml, which gives up some likelihood for the weights of clusters on purpose.
  bool returns_trivial() {
    if (!trainer_.selects() || inputs_.target_column || inputs_.spec.objective == "mcml") return false;
    const bool possible = become_trivial(inputs_);
    if (!possible) trainer_.install(trainer_.last_good());
    if (possible)
      ranks::on_leader([&] { folder_->save_results(inputs_.saved, settings_, trainer_.summary().history); });
    return possible;
  }

  std::optional<HeldOut> held_out() {
    try {
      auto result = compare_with_trivial(inputs_);
      if (result && result->log_likelihood < result->trivial && returns_trivial()) {
        warn(
            fmt::format("no epoch beat {} on the held-out rows, so the run returns that model, in which "
                        "hidden units play no part. "
                        "The data may have no more structure than that; if they do, try more rows, or "
                        "another --model or --objective",
                        result->trivial_name));
        std::tie(result->log_likelihood, result->method, result->reliable, result->error,
                 result->is_trivial) = std::tuple(result->trivial, "exact", true, 0, true);
      }
      if (result && result->log_likelihood < result->trivial) {
        warn(fmt::format(
            "on the held-out rows the model is worse than {}, by {:.3g} nats{}. The data may have no more "
            "structure than that; if they do, try more rows, or another --model or --objective",
            result->trivial_name, result->trivial - result->log_likelihood, result->bound ? " at most" : ""));
      }
      return result;
    } catch (const Error& error) {
      warn(fmt::format("the held-out rows have no likelihood to compare with the trivial model's: {}",
                       error.what()));
      return std::nullopt;
    }
  }

  /// The first rank reads it, so the others need not see the folder.
  std::optional<TensorFile> shared_checkpoint(const std::vector<std::string>& free) {
    std::optional<TensorFile> checkpoint;
    ranks::on_leader([&] { checkpoint = folder_->checkpoint(settings_, free); });
    if (ranks::count() == 1) return checkpoint;
    const auto bytes = ranks::transport().gather(checkpoint ? format_safetensors(*checkpoint) : "").front();
    return bytes.empty() ? std::nullopt : std::optional(parse_safetensors(bytes));
  }

  void keeping_last_good(const std::function<void()>& work) {
    try {
      work();
    } catch (const Diverged& error) {
      if (!folder_) throw;
      save_results(trainer_.last_good());
      throw Diverged(
          fmt::format("{}. The last good model is in {}", error.what(), folder_->model_file().string()));
    }
  }

  /// The checkpoint goes first: everything else can be written again from it.
  void save() {
    keeping_last_good([&] { trainer_.require_sound(); });
    ranks::on_leader([&] {
      folder_->save_checkpoint(as_checkpoint(trainer_.state()), settings_);
      save_results(trainer_.current());
      if (trainer_.selects())
        with_values(trainer_.latest(), [&] { save_model(folder_->last_model_file(), inputs_.saved); });
    });
  }

  void with_values(const NamedTensors& values, const std::function<void()>& work) {
    const auto put_back =
        c10::make_scope_exit([this, iterate = trainer_.install(values)] { trainer_.install(iterate); });
    work();
  }

  void save_results(const NamedTensors& values) {
    with_values(values, [&] { folder_->save_results(inputs_.saved, settings_, trainer_.summary().history); });
  }

  Observer observer_;
  std::unique_ptr<RunFolder> folder_;
  std::optional<Settings> resumed_;
  RunInputs inputs_;
  const RunSpec& spec_;
  bool stops_;
  Trainer trainer_;
  Settings settings_;
  int signal_ = 0;
};

}  // namespace

RunSummary train_into_folder(const RunSpec& spec, const MakeInputs& inputs, const Observer& observer) {
  return Run(spec, inputs, observer).carry_out();
}

RunSummary train_with_auto_defaults(const RunSpec& given, const AutoDefaults& auto_defaults,
                                    const Observer& observer) {
  for (const auto& [name, value] : {std::pair("out", given.out), {"data", given.data.source}}) {
    if (value.empty()) fail("the run has no {}; give one", name);
  }
  auto spec = with_model_reading(given);
  if (spec.resume && spec.overwrite) throw Error("a run cannot be both resumed and overwritten; choose one");
  if (spec.threads > 0) at::set_num_threads(spec.threads);
  const Differentiating enabled;
  seed_default_generators(spec.training.seed, chosen_device(spec.model.device));
  if (!spec.layers.empty()) {
    if (spec.data.stream == "yes") fail("a stack's layers need all their rows in memory; leave out --stream");
    if (spec.objective.empty()) spec.objective = "ae";
    if (const auto first = Path(spec.out) / "layer-1";
        spec.resume && std::filesystem::exists(first / "settings.json"))
      spec.data.reading.reader = spec_of(read_settings(first)).data.reading.reader;
    return train_stack(spec, observer);
  }
  return train_into_folder(
      spec,
      [&](std::optional<Settings> resumed) {
        if (resumed) spec.data.reading.reader = spec_of(*resumed).data.reading.reader;
        spec = with_streaming_chosen(with_bins_chosen(spec), resumed);
        if (!resumed) return with_best_objective(RunInputs(spec, auto_defaults), spec, completed(observer));
        return RunInputs(spec, AutoDefaults::from((*resumed)["defaults"]), *resumed);
      },
      observer);
}

}  // namespace detail

RunSummary train_run(const RunSpec& given, const Observer& observer) {
  const auto spec = detail::with_model_penalties(given);
  return detail::train_with_auto_defaults(spec, detail::AutoDefaults::of(spec), observer);
}

}  // namespace harmonium
