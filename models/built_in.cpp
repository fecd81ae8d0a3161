#include "harmonium/models/centred_rbm.hpp"
#include "harmonium/models/grbm.hpp"
#include "harmonium/models/ising.hpp"
#include "harmonium/models/mcrbm.hpp"
#include "harmonium/models/mlp.hpp"
#include "harmonium/models/mpot.hpp"
#include "harmonium/models/pot.hpp"
#include "harmonium/models/potts.hpp"
#include "harmonium/models/rbm.hpp"
#include "harmonium/registry.hpp"

namespace harmonium::models {
namespace {

const bool registered = register_model<Rbm>("harmonium/rbm") &&
                        register_model<CentredRbm>("harmonium/centred-rbm") &&
                        register_model<Grbm>("harmonium/grbm") && register_model<Mpot>("harmonium/mpot") &&
                        register_model<Pot>("harmonium/pot") && register_model<Mcrbm>("harmonium/mcrbm") &&
                        register_model<Ising>("harmonium/ising") &&
                        register_model<Potts>("harmonium/potts") && register_model<Mlp>("harmonium/mlp");

}  // namespace
}  // namespace harmonium::models
