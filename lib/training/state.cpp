#include "model/extra_state.hpp"
#include "model/layer.hpp"
#include "training/trainer.hpp"
#include "util/device.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

void add_with_prefix(NamedTensors& all, const std::string& prefix, const NamedTensors& some) {
  for (const auto& [name, tensor] : some) all[prefix + name] = tensor;
}

/// The generators that an energy draws from, as for dropout, by their names in a checkpoint.
std::map<std::string, Generator> default_generators(torch::Device device) {
  std::map<std::string, Generator> generators{{"generator/default", default_generator(torch::kCPU)}};
  if (!is_host(device))
    generators["generator/" + c10::DeviceTypeName(device.type(), true)] = default_generator(device);
  return generators;
}

}  // namespace

Trainer::State Trainer::state() const {
  NamedTensors tensors;
  add_with_prefix(tensors, "model/", named_state(model_));
  add_with_prefix(tensors, "objective/", named_state(objective_));
  add_with_prefix(tensors, "model/", extra_state_of(model_));
  add_with_prefix(tensors, "objective/", extra_state_of(objective_));
  add_with_prefix(tensors, "average/", average_);
  add_with_prefix(tensors, "result/", result_);
  tensors["generator/training"] = generator_.get_state();
  for (const auto& [name, generator] : default_generators(model_.tensor_options().device()))
    tensors[name] = generator.get_state();
  for (const auto& [name, values] : {std::pair("training", windows_.streams() ? Tensor() : data_.filling()),
                                     {"validation", validation_ ? validation_->filling() : Tensor()},
                                     {"imputed", imputed_ ? imputed_->filling() : Tensor()},
                                     {"monitored", monitored_.filling()},
                                     {"step_size", holes_.step_size}}) {
    if (values.defined() && !updates_itself_) tensors[fmt::format("holes/{}", name)] = values;
  }
  updater_.save(tensors);
  lbfgs_.save(tensors);
  solver_.save(tensors);
  return {progress_, tensors};
}

void Trainer::restore(const State& state) {
  const auto& tensors = state.tensors;
  progress_ = state.progress;
  window_ = {};
  device_steps_.reset();
  try {
    restore_with_extra_state(model_, tensors, "model/", [&] { load_state(model_, tensors, "model/"); });
    restore_with_extra_state(objective_, tensors, "objective/",
                             [&] { load_state(objective_, tensors, "objective/"); });
    if (!updates_itself_ && !windows_.streams() && data_.filling().defined())
      data_.set_filling(tensors.at("holes/training"));
    if (!updates_itself_ && validation_ && validation_->filling().defined())
      validation_->set_filling(tensors.at("holes/validation"));
    if (imputed_ && tensors.contains("holes/imputed")) imputed_->set_filling(tensors.at("holes/imputed"));
    if (tensors.contains("holes/monitored")) monitored_.set_filling(tensors.at("holes/monitored"));
    if (tensors.contains("holes/step_size"))
      holes_.step_size = tensors.at("holes/step_size").to(model_.tensor_options());
    updater_.restore(tensors);
    lbfgs_.restore(tensors);
    solver_.restore(tensors, device_);
    if (lbfgs_.started() || solver_.started()) average_.clear();
    for (const auto& [name, mean] : average_) mean.copy_(tensors.at("average/" + name));
    for (const auto& [name, value] : result_) value.copy_(tensors.at("result/" + name));
    generator_.set_state(tensors.at("generator/training"));
    // A run that comes from another kind of device has no state for this one's.
    for (auto [name, generator] : default_generators(model_.tensor_options().device())) {
      if (is_host(generator.device()) || tensors.contains(name)) generator.set_state(tensors.at(name));
    }
  } catch (const std::exception& error) {
    if (is_out_of_memory(error)) throw;
    fail("the checkpoint is damaged, or belongs to another model ({}); start again with --overwrite",
         message_of(error));
  }
  if (progress_.step > total_steps()) {
    fail("the run has already passed {} epochs; give --epochs {} or more", options_.epochs,
         (progress_.step + batches_ - 1) / batches_);
  }
  // A finished run may be given more epochs.
  if (progress_.step < total_steps() && early_reason().empty() && !lbfgs_.started() && !solver_.started())
    progress_.reason.clear();
  if (progress_.step == total_steps() && progress_.reason.empty() && !progress_.history.empty())
    progress_.reason = "all epochs done";
}

}  // namespace harmonium::detail
