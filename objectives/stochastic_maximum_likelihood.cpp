#include "harmonium/registry.hpp"
#include "persistent.hpp"

namespace harmonium::objectives {
namespace {

// Stochastic maximum likelihood is also known as persistent contrastive divergence.
const bool sml_registered =
    register_objective<Persistent>("harmonium/sml") && register_objective<Persistent>("harmonium/pcd");

}  // namespace
}  // namespace harmonium::objectives
