#include "harmonium/models/binned_table.hpp"
#include "harmonium/models/centred_rbm.hpp"
#include "harmonium/models/class_rbm.hpp"
#include "harmonium/models/cnn.hpp"
#include "harmonium/models/composition.hpp"
#include "harmonium/models/conditional_rbm.hpp"
#include "harmonium/models/conv_grbm.hpp"
#include "harmonium/models/conv_net.hpp"
#include "harmonium/models/conv_pyramid.hpp"
#include "harmonium/models/conv_rbm.hpp"
#include "harmonium/models/dbm.hpp"
#include "harmonium/models/factor_analysis.hpp"
#include "harmonium/models/fisher_bingham.hpp"
#include "harmonium/models/foe.hpp"
#include "harmonium/models/grbm.hpp"
#include "harmonium/models/hopfield.hpp"
#include "harmonium/models/ising.hpp"
#include "harmonium/models/linear_rbm.hpp"
#include "harmonium/models/mcrbm.hpp"
#include "harmonium/models/mixture.hpp"
#include "harmonium/models/mlp.hpp"
#include "harmonium/models/mpot.hpp"
#include "harmonium/models/network.hpp"
#include "harmonium/models/over_levels.hpp"
#include "harmonium/models/poisson_rbm.hpp"
#include "harmonium/models/pot.hpp"
#include "harmonium/models/potts.hpp"
#include "harmonium/models/rbm.hpp"
#include "harmonium/models/sequence_rbm.hpp"
#include "harmonium/models/ssrbm.hpp"
#include "harmonium/models/table.hpp"
#include "harmonium/models/torus_graph.hpp"
#include "harmonium/registry.hpp"

namespace harmonium::models {
namespace {

std::shared_ptr<Model> make_table(const Options& options) {
  if (BinnedTable::is_meant_by(options)) return std::make_shared<BinnedTable>(options);
  return std::make_shared<Table>(options);
}

template <typename Plain, typename OverLevels>
std::shared_ptr<Model> make_with_or_without_levels(const Options& options) {
  if (LevelSteps::are_wanted_by(options)) return std::make_shared<OverLevels>(options);
  return std::make_shared<Plain>(options);
}

const bool registered =
    register_model("harmonium/rbm", make_with_or_without_levels<Rbm, RbmOverLevels>) &&
    register_model<CentredRbm>("harmonium/centred-rbm") && register_model<Grbm>("harmonium/grbm") &&
    register_model<Mpot>("harmonium/mpot") && register_model<Pot>("harmonium/pot") &&
    register_model<Mcrbm>("harmonium/mcrbm") && register_model<Ising>("harmonium/ising") &&
    register_model<Potts>("harmonium/potts") &&
    register_model("harmonium/mlp", make_with_or_without_levels<Mlp, MlpOverLevels>) &&
    register_model<Foe>("harmonium/foe") && register_model<ConvRbm>("harmonium/conv-rbm") &&
    register_model<ConvGrbm>("harmonium/conv-grbm") && register_model<ConvNet>("harmonium/conv-net") &&
    register_model<Cnn>("harmonium/cnn") && register_model<ConvPyramid>("harmonium/conv-pyramid") &&
    register_model<TorusGraph>("harmonium/torus-graph") &&
    register_model<FisherBingham>("harmonium/fisher-bingham") &&
    register_model<Composition>("harmonium/composition") && register_model<Hopfield>("harmonium/hopfield") &&
    register_model<Ssrbm>("harmonium/ssrbm") && register_model<Mixture>("harmonium/mixture") &&
    register_model<FactorAnalysis>("harmonium/factor-analysis") && register_model<Dbm>("harmonium/dbm") &&
    register_model<LinearRbm>("harmonium/linear-rbm") && register_model("harmonium/table", make_table) &&
    register_model<Network>("harmonium/network") && register_model<ClassRbm>("harmonium/class-rbm") &&
    register_model<ConditionalRbm>("harmonium/conditional-rbm") &&
    register_model<PoissonRbm>("harmonium/poisson-rbm") &&
    register_model<SequenceRbm>("harmonium/sequence-rbm");

}  // namespace
}  // namespace harmonium::models
