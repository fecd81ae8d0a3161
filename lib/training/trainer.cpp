#include "training/trainer.hpp"

#include <c10/util/ScopeExit.h>
#include <torch/utils.h>

#include <chrono>

#include "checking/lints.hpp"
#include "derive/score/poles.hpp"
#include "derive/stack.hpp"
#include "harmonium/check.hpp"
#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "model/naming.hpp"
#include "ranks/sharing.hpp"
#include "rows/chunks.hpp"
#include "rows/training_rows.hpp"
#include "training/cluster_weights.hpp"
#include "training/measure.hpp"
#include "training/runaway.hpp"
#include "util/autograd.hpp"
#include "util/device_arithmetic.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium {
namespace detail {

std::vector<Tensor> values_of(const NamedTensors& tensors) {
  std::vector<Tensor> values;
  for (const auto& [name, tensor] : tensors) values.push_back(tensor);
  return values;
}

NamedTensors copy_of(const NamedTensors& tensors) {
  NamedTensors copies;
  for (const auto& [name, tensor] : tensors) copies[name] = tensor.detach().clone();
  return copies;
}

void assign(const NamedTensors& targets, const NamedTensors& values) {
  const torch::NoGradGuard no_gradients;
  for (const auto& [name, value] : values) targets.at(name).copy_(value);
}

Trainer::Frozen::Frozen(Model& model, const std::vector<std::string>& names) {
  const auto all = model.named_parameters();
  for (const auto& name : names) {
    if (!all.contains(name))
      fail("cannot freeze '{}'; the model's parameters are {}", name, fmt::join(all.keys(), ", "));
    if (all[name].requires_grad()) parameters_.push_back(all[name]);
  }
  for (const auto& parameter : parameters_) parameter.set_requires_grad(false);
}

Trainer::Frozen::~Frozen() {
  for (const auto& parameter : parameters_) parameter.set_requires_grad(true);
}

void Trainer::Frozen::shield(const std::function<void()>& hook) const {
  const torch::NoGradGuard no_gradients;
  std::vector<Tensor> before;
  before.reserve(parameters_.size());
  for (const auto& parameter : parameters_) before.push_back(parameter.clone());
  hook();
  for (size_t i = 0; i < before.size(); ++i) parameters_[i].copy_(before[i]);
}

Trainer::Trainer(Model& model, Objective& objective, const Dataset& data, const TrainOptions& options)
    : model_(model),
      objective_(objective),
      updates_itself_(objective.traits().updates_itself),
      options_(resolve(with_solver_chosen(model, objective, data, options), all_rows(data))),
      data_(checked_rows(data)),
      monitored_(updates_itself_ || data.stream
                     ? checked_rows(spread_rows(data, monitored_rows))
                     : data_.sample(monitored_rows, generator_for(options.seed, Stream::sample_rows))),
      whole_rows_(options.skip_missing ? data : Dataset()),
      validation_(options.validation.rows() > 0 ? std::optional(checked_rows(options.validation))
                                                : std::nullopt),
      batches_(updates_itself_ ? 1 : batches_per_epoch(all_rows(data), options_.batch)),
      windows_(data, batches_, options.seed),
      frozen_(model, options.frozen),
      trainable_(set_up()),
      shrinkages_(shrinkages_of(model, trainable_, options.penalties, data)),
      updater_(trainable_, options_, shrinkages_),
      centring_(trainable_, options.centred, data),
      watch_(trainable_, device_),
      generator_(generator_for(options.seed, Stream::training)),
      average_(options.average && !updates_itself_ && (options_.solve == 0 || options_.epochs > 0)
                   ? copy_of(trainable_)
                   : NamedTensors()),
      result_(copy_of(named_state(model))) {
  if (data_.filling().defined()) {
    const auto empty = data.values.isnan().all(0).nonzero();
    if (empty.numel() > 0)
      fail("{} has no value in any row; leave it out with --drop-columns",
           describe_column(data, empty[0].item<int64_t>()));
    if (options_.lbfgs_iterations > 0)
      imputed_ = checked_rows(repeated_rows(data, copies_of_rows(data, copies_in_a_fit)));
  }
  note_training_rows(model, data);
  warn_of_awkward_data(model, data, options.learning_rate > 0);
}

VisibleData Trainer::checked_rows(const Dataset& data) const {
  if (data.stream && (updates_itself_ || options_.lbfgs_iterations > 0 || options_.skip_missing))
    fail(
        "this way of training needs all the rows at once, so they cannot be streamed; give --stream no, or "
        "use an objective such as sm or pl without --lbfgs");
  if (data.stream && model_.context_width() > 0)
    return {model_, data};  // No sample shows that all context is whole.
  if (!options_.skip_missing) return {model_, data, HoleChains::suit(model_, objective_, data)};
  if (!can_skip_missing(model_, objective_))
    fail(
        "only an objective of flips, such as pl, on one-hot units can skip missing cells; let them be drawn");
  return VisibleData(model_, data, /*allow_holes=*/true).with_blank_holes();
}

NamedTensors Trainer::set_up() {
  if (options_.lbfgs_iterations > 0 && (!objective_.traits().sum_over_rows || !is_exact(model_))) {
    fail(
        "L-BFGS needs a loss that is a fixed function of the parameters, and this objective follows fresh "
        "samples; "
        "leave out --lbfgs, or choose an objective such as pl, rm or sm, with exact hidden units");
  }
  if (updates_itself_ &&
      (options_.lbfgs_iterations > 0 || options_.weight_decay > 0 || !options_.penalties.empty()))
    fail(
        "this objective follows no gradient, so it takes no penalty, --weight-decay or --lbfgs; leave those "
        "out");
  ranks::require_one_each(windows_.streams() ? options_.batch : data_.rows() / batches_, "rows in a batch",
                          "--batch");
  const auto sample = starting_sample(data_, options_.seed);
  if (options_.initialise) frozen_.shield([&] { model_.initialise(sample); });
  constrain();
  for (auto* part : energies_in(model_)) explain(*part);  // Refuses a faulty model now, not as a failed step.
  objective_.start(model_, sample);
  for (const auto& name : options_.monitors) make_objective(name, model_);

  NamedTensors trainable;
  const auto collect = [&](const torch::nn::Module& module, const std::string& prefix) {
    for (const auto& [name, parameter] : distinct_parameters(module)) {
      if (!parameter.requires_grad()) continue;
      if (parameter.is_complex())
        fail(
            "the parameter '{}' is complex; keep its two parts along a last axis of a real one, and read "
            "that with "
            "view_as_complex",
            name);
      parameter.mutable_grad().reset();  // One from before would count in the first step.
      trainable[prefix + name] = parameter;
    }
  };
  collect(model_, "model/");
  collect(objective_, "objective/");
  if (trainable.empty()) {
    require_registered_tensors(model_, sample);
    if (const auto fault = improper_density(model_); !fault.empty()) throw Error(fault);
    fail("there is nothing to train; register a parameter, or freeze fewer");
  }
  return trainable;
}

void Trainer::check_start() {
  const auto sample = starting_sample(
      options_.skip_missing ? VisibleData(model_, std::exchange(whole_rows_, {}), true) : data_,
      options_.seed);
  if (options_.self_check) return self_check(model_, objective_, sample);
  require_registered_tensors(model_, sample);
  if (const auto fault = improper_density(model_); !fault.empty()) warn(fault);
}

void Trainer::constrain() {
  if (quiet_steps_.model_has_hooks()) frozen_.shield([&] { model_.constrain(); });
}

void Trainer::advance() {
  const Differentiating enabled;
  const DeviceArithmetic arithmetic(device_);
  const auto timed = [&](void (Trainer::*work)()) {
    const auto start = std::chrono::steady_clock::now();
    (this->*work)();
    progress_.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  const bool starting = progress_.history.empty();
  if (starting) check_start();
  // A stream's bad rows are no divergence, so they are read out here.
  if (!starting && progress_.reason.empty() && !updates_itself_ && !window_.holds(progress_.step))
    timed(&Trainer::start_window);
  try {
    if (starting) {
      report();
    } else if (progress_.reason.empty()) {
      timed(updates_itself_ ? &Trainer::let_objective_update : &Trainer::update);
      if (progress_.step == 1) note_gap(progress_.history.front().metrics);
      if (progress_.step % batches_ == 0) {
        interrupt();  // An observer may run now.
        report();
      }
    } else {
      timed(options_.solve > 0 ? &Trainer::solve : &Trainer::fine_tune);
      if (!progress_.lbfgs_done) report();
      progress_.lbfgs_done = progress_.lbfgs_done || progress_.lbfgs_iterations >= whole_passes() ||
                             (options_.patience > 0 && progress_.epochs_since_best >= options_.patience);
    }
  } catch (const Error& error) {
    if (starting) fail("the starting model cannot be measured: {}", error.what());
    diverge(error);
  } catch (const c10::OutOfMemoryError& error) {
    fail("at step {}, {}", progress_.step, message_of(error));
  }
  if (progress_.reason.empty() && progress_.step >= total_steps()) progress_.reason = "all epochs done";
}

void Trainer::let_objective_update() {
  ++progress_.step;
  const auto all = torch::arange(data_.rows());
  const Batch rows{data_.with_free_units(all), data_.batch(all).weights};
  frozen_.shield([&] { objective_.update(model_, rows, generator_); });
}

void Trainer::settle_checks() {
  if (watch_.waits()) ranks::together([&] { watch_.settle(); });
}

void Trainer::require_sound() {
  try {
    settle_checks();
  } catch (const Error& error) {
    diverge(error);
  }
}

std::string Trainer::pole_fault() {
  if (is_stack(model_)) return {};
  const Inspecting inspecting;
  const torch::NoGradGuard no_gradients;
  Derivation derivation(model_);
  const auto operation = attracting_pole(derivation);
  if (operation.empty()) return {};
  const auto& requests = ModelCache::of(model_)->smoothness_requests;
  const auto before = requests;
  objective_.require(model_);
  if (requests == before && objective_.traits().uses.empty())
    measure(model_, objective_, monitored_, options_.seed, Pass::value);
  if (requests == before) return {};
  return fmt::format(
      "the pole that '{}' gives {} attracts, so the density is infinite there and score matching does not "
      "hold. If "
      "the points of the data do repel, keep the pole's coefficient positive, as with exp; if not, soften "
      "the pole, "
      "as in 1 / (r.square() + 1e-3), or use dsm or nce",
      operation, title_of(model_));
}

void Trainer::require_valid_result() {
  if (const auto fault = pole_fault(); !fault.empty()) fail("training has ended where {}", fault);
  if (!options_.self_check || options_.skip_missing || !ranks::leads() || data_.filling().defined()) return;
  const auto fault =
      misweighed_clusters(model_, objective_, starting_sample(data_, options_.seed), options_.seed);
  if (!fault.empty()) warn(fault);
}

void Trainer::diverge(const Error& cause) {
  std::string pole;
  try {
    pole = pole_fault();
  } catch (const Error&) {
    pole.clear();  // The parameters are past analysing.
  }
  if (options_.solve > 0 && pole.empty()) throw Diverged(cause.what());
  if (!pole.empty())
    throw Diverged(fmt::format("training diverged by step {}, where {}", progress_.step, pole));
  throw Diverged(fmt::format("training diverged {} step {}: {}. Lower the learning rate (--lr)",
                             watch_.waits() ? "by" : "at", progress_.step + progress_.lbfgs_iterations,
                             cause.what()));
}

NamedTensors Trainer::install(const NamedTensors& values) {
  if (device_steps_) device_steps_->doubt();
  auto before = copy_of(named_state(model_));
  load_state(model_, values);
  return before;
}

}  // namespace detail

TrainSummary train(Model& model, Objective& objective, const Dataset& data, const TrainOptions& options) {
  const detail::Differentiating enabled;
  detail::make_state_ordinary(model);
  detail::Trainer trainer(model, objective, data, options);
  const auto finish = c10::make_scope_exit([&] { detail::load_state(model, trainer.last_good()); });
  while (!trainer.done()) {
    trainer.advance();
    if (options.on_progress) options.on_progress(trainer.share_done());
  }
  trainer.install(trainer.last_good());
  trainer.require_valid_result();
  return trainer.summary();
}

}  // namespace harmonium
