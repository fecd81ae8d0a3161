#pragma once

#include "derive/standing_record.hpp"
#include "rows/visible_data.hpp"
#include "training/centring.hpp"
#include "training/device_steps.hpp"
#include "training/divergence.hpp"
#include "training/early_stopping.hpp"
#include "training/holes.hpp"
#include "training/lbfgs.hpp"
#include "training/quadratic_solver.hpp"
#include "training/updater.hpp"
#include "training/windows.hpp"

namespace harmonium::detail {

std::vector<Tensor> values_of(const NamedTensors& tensors);
NamedTensors copy_of(const NamedTensors& tensors);
/// How far the average moves towards the iterate of a step, counted from 0. Iterate t then weighs about t⁹,
/// which forgets the start without knowing the length of the run, or else ema^(−t).
inline double weight_in_average(int64_t step, double ema) {
  const auto t = static_cast<double>(step);
  return ema > 0 ? (1 - ema) / (1 - std::pow(ema, t + 1)) : 10 / (t + 10);
}
void assign(const NamedTensors& targets, const NamedTensors& values);

/// Training, one step at a time, so that its caller can checkpoint or stop between any two. All ranks
/// make the same calls, and hold the same state.
class Trainer {
 public:
  Trainer(Model& model, Objective& objective, const Dataset& data, const TrainOptions& options);

  /// In place of `patience`. Call it before anything else.
  void select_by(EarlyStopping early_stopping) { early_stopping_ = std::move(early_stopping); }
  /// Whether the result is the best model, and not the last.
  bool selects() const { return early_stopping_ || options_.patience > 0; }

  bool done() const { return !progress_.reason.empty() && !fine_tuning_remains(); }
  /// One update or one L-BFGS iteration; the first call checks and measures the starting model. Throws
  /// `Diverged`, which names the step if training diverges, after which only `install(last_good())` is of
  /// use.
  void advance();
  /// Throws as `advance` does, for checks that are still waiting. Call it before saving anything.
  void require_sound();
  /// Refuses the model's present values if the objective does not hold there. Call it on the result.
  void require_valid_result();

  /// The model's parameters and buffers as training would return them if it ended now.
  NamedTensors current();
  /// The same without regard to the validation rows.
  NamedTensors latest();
  /// The same at the end of the last epoch whose losses were finite, or at the best one under early stopping.
  const NamedTensors& last_good() const { return result_; }
  /// Gives the model these values, and returns those that it had.
  NamedTensors install(const NamedTensors& values);

  const TrainOptions& options() const { return options_; }
  /// The most iterations of L-BFGS, or of the solver of a quadratic. `Progress` counts either.
  int64_t whole_passes() const { return options_.lbfgs_iterations + options_.solve; }
  int64_t step() const { return progress_.step; }
  int64_t total_steps() const { return options_.epochs * batches_; }
  double share_done() const {
    return static_cast<double>(step()) / static_cast<double>(std::max<int64_t>(1, total_steps()));
  }
  TrainSummary summary() const { return {progress_.reason, progress_.history, progress_.kept_epoch}; }

  struct Progress {
    int64_t step = 0;
    double seconds = 0;
    int64_t lbfgs_iterations = 0;
    bool lbfgs_done = false;
    int64_t epochs_since_best = 0;
    int64_t kept_epoch = 0;
    double best_loss = 0;
    std::string reason;  ///< Empty until the epochs are over.
    std::vector<EpochReport> history;
  };
  /// Everything that the remaining steps depend on.
  struct State {
    Progress progress;
    NamedTensors tensors;
  };
  State state() const;
  void restore(const State& state);

 private:
  /// Stops gradients to some parameters for as long as it lives.
  class Frozen {
   public:
    Frozen(Model& model, const std::vector<std::string>& names);
    Frozen(const Frozen&) = delete;
    Frozen& operator=(const Frozen&) = delete;
    ~Frozen();
    /// Runs one of the model's hooks, and undoes what it did to the frozen parameters.
    void shield(const std::function<void()>& hook) const;

   private:
    std::vector<Tensor> parameters_;
  };

  VisibleData checked_rows(const Dataset& data) const;
  NamedTensors set_up();
  void check_start();
  bool fine_tuning_remains() const { return whole_passes() > 0 && !progress_.lbfgs_done; }
  void update();
  void let_objective_update();
  void start_window();
  void update_on_device(DeviceSteps& steps, const Tensor& rows);
  void differentiate(const Batch& batch, const Tensor& rows, Generator& generator);
  /// `weight` is that of this step's parameters in their average.
  template <typename Number>
  void finish_step(const Number& weight);
  /// For when the user's code may run.
  void interrupt();
  void settle_checks();
  [[noreturn]] void diverge(const Error& cause);
  /// Says that a pole attracts, if one does and the objective needs a smooth density.
  std::string pole_fault();
  void fine_tune();
  void solve();
  /// Of the loss on all rows with its smooth penalties, at the flat parameters `x`.
  Tensor smooth_gradient(const Tensor& x);
  Lbfgs::Point evaluate_whole(const Tensor& x);
  Tensor flat_parameters() const;
  void set_flat_parameters(const Tensor& x);
  void constrain();
  Metrics measure_all(const VisibleData& rows);
  EpochReport measure_epoch();
  /// The mean over the ranks of the last step's gap between the energies of data and chains.
  void note_gap(Metrics& metrics) const;
  /// Measures the current model, and keeps it if it is sound and the best.
  void report();
  /// Why the epochs should end early; empty if they should not.
  std::string early_reason() const;

  static constexpr int64_t monitored_rows = 1000;

  Model& model_;
  torch::Device device_ = model_.tensor_options().device();
  QuietSteps quiet_steps_{model_};
  Objective& objective_;
  bool updates_itself_;
  TrainOptions options_;
  VisibleData data_;  // Of a stream: its sample, and from the first step on the present window.
  VisibleData monitored_;
  Dataset whole_rows_;  // For the self-check, if holes are skipped.
  std::optional<VisibleData> validation_;
  std::optional<VisibleData> imputed_;  // For L-BFGS: the rows, with several copies of those that have holes.
  int64_t batches_;
  Windows windows_;
  Frozen frozen_;
  NamedTensors trainable_;  // "model/NAME" and "objective/NAME"
  Shrinkages shrinkages_;
  Updater updater_;
  Centring centring_;
  DivergenceWatch watch_;
  Lbfgs lbfgs_;
  int64_t rows_at_once_ = 0;  // In its passes; 0 before the first.
  QuadraticSolver solver_;
  HoleChains holes_;
  Generator generator_;
  std::optional<EarlyStopping> early_stopping_;
  bool only_reads_model_ = objective_.traits().only_reads_model;
  bool can_be_replayed_ = objective_.traits().can_be_replayed;
  std::optional<DeviceSteps> device_steps_;
  Tensor gap_;
  Progress progress_;
  NamedTensors average_;  // Like `trainable_`.
  NamedTensors result_;
  Windows::Span window_;
  Tensor order_;  // Of its rows.
};

}  // namespace harmonium::detail
