#pragma once

#include "harmonium/autoencoder.hpp"
#include "harmonium/check.hpp"
#include "harmonium/cli.hpp"
#include "harmonium/data.hpp"
#include "harmonium/derive.hpp"
#include "harmonium/model.hpp"
#include "harmonium/model_file.hpp"
#include "harmonium/objective.hpp"
#include "harmonium/preprocessing.hpp"
#include "harmonium/registry.hpp"
#include "harmonium/sampling.hpp"
#include "harmonium/training.hpp"
