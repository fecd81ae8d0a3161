#include <ATen/CPUGeneratorImpl.h>

#include <nlohmann/json.hpp>

#include "files/model_file.hpp"
#include "model/layer.hpp"
#include "training/trainer.hpp"

namespace harmonium {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EpochReport, epoch, step, seconds, metrics)

namespace detail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trainer::Progress, step, seconds, lbfgs_iterations, lbfgs_done,
                                   epochs_since_best, kept_epoch, best_loss, reason, history)

namespace {

constexpr auto format = "harmonium-checkpoint";

void add_with_prefix(NamedTensors& all, const std::string& prefix, const NamedTensors& some) {
  for (const auto& [name, tensor] : some) all[prefix + name] = tensor;
}

}  // namespace

TensorFile Trainer::checkpoint() const {
  TensorFile file{{}, {{"progress", nlohmann::json(progress_).dump()}}};
  add_with_prefix(file.tensors, "model/", named_state(model_));
  add_with_prefix(file.tensors, "objective/", named_state(objective_));
  add_with_prefix(file.tensors, "average/", average_);
  add_with_prefix(file.tensors, "result/", result_);
  file.tensors["generator/training"] = generator_.get_state();
  file.tensors["generator/default"] = at::detail::getDefaultCPUGenerator().get_state();
  updater_.save(file.tensors);
  lbfgs_.save(file.tensors);
  stamp_format(file, format);
  return file;
}

void Trainer::restore(const TensorFile& checkpoint) {
  require_format(checkpoint, format);
  const auto& tensors = checkpoint.tensors;
  try {
    progress_ = nlohmann::json::parse(checkpoint.metadata.at("progress")).get<Progress>();
    load_state(model_, tensors, "model/");
    load_state(objective_, tensors, "objective/");
    updater_.restore(tensors);
    lbfgs_.restore(tensors);
    if (lbfgs_.started()) average_.clear();
    for (const auto& [name, mean] : average_) mean.copy_(tensors.at("average/" + name));
    for (const auto& [name, value] : result_) value.copy_(tensors.at("result/" + name));
    generator_.set_state(tensors.at("generator/training"));
    Generator(at::detail::getDefaultCPUGenerator()).set_state(tensors.at("generator/default"));
  } catch (const std::exception& error) {
    fail("the checkpoint is damaged, or belongs to another model ({}); start again with --overwrite",
         message_of(error));
  }
  if (progress_.step > total_steps()) {
    fail("the run has already passed {} epochs; give --epochs {} or more", options_.epochs,
         (progress_.step + batches_ - 1) / batches_);
  }
  // A finished run may be given more epochs.
  const bool out_of_patience = options_.patience > 0 && progress_.epochs_since_best >= options_.patience;
  if (progress_.step < total_steps() && !out_of_patience && !lbfgs_.started()) progress_.reason.clear();
  if (progress_.step == total_steps() && progress_.reason.empty() && !progress_.history.empty())
    progress_.reason = "all epochs done";
}

}  // namespace detail
}  // namespace harmonium
