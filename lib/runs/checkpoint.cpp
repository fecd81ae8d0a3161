#include "runs/checkpoint.hpp"

#include <nlohmann/json.hpp>

namespace harmonium {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EpochReport, epoch, step, seconds, metrics)

namespace detail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trainer::Progress, step, seconds, lbfgs_iterations, lbfgs_done,
                                   epochs_since_best, kept_epoch, best_loss, reason, history)

constexpr auto checkpoint_format = "harmonium-checkpoint";

TensorFile as_checkpoint(const Trainer::State& state) {
  TensorFile file{state.tensors, {{"progress", nlohmann::json(state.progress).dump()}}};
  stamp_format(file, checkpoint_format);
  return file;
}

Trainer::State state_of(const TensorFile& checkpoint) {
  require_format(checkpoint, checkpoint_format);
  try {
    return {nlohmann::json::parse(checkpoint.metadata.at("progress")).get<Trainer::Progress>(),
            checkpoint.tensors};
  } catch (const std::exception& error) {
    fail("the checkpoint is damaged ({}); start again with --overwrite", error.what());
  }
}

}  // namespace detail
}  // namespace harmonium
