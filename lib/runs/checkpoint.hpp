#pragma once

#include "files/safetensors.hpp"
#include "training/trainer.hpp"

namespace harmonium::detail {

TensorFile as_checkpoint(const Trainer::State& state);
Trainer::State state_of(const TensorFile& checkpoint);

}  // namespace harmonium::detail
