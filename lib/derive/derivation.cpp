#include "derive/derivation.hpp"

#include "derive/stack.hpp"
#include "derive/standing_record.hpp"
#include "families/registry.hpp"
#include "model/domains/region.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "model/naming.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"
#include "util/host.hpp"
#include "util/upload.hpp"

namespace harmonium::detail {
namespace {

Natural tempered(Natural natural, const Tensor& beta) {
  for (auto& block : natural) {
    for (auto& eta : block) eta = beta.defined() ? eta * beta : eta;
  }
  return natural;
}

const std::string& obstacle_in(const Plan& plan, Quantity quantity) {
  switch (quantity) {
    case Quantity::free_energy:
      return plan.posterior().obstacle;
    case Quantity::visible_given:
      return plan.visible().obstacle;
    case Quantity::score:
      return plan.gradient().obstacle;
    case Quantity::score_terms:
      return plan.score_terms().obstacle;
    case Quantity::flip_differences:
      break;
  }
  return plan.flips().obstacle;
}

std::optional<uint64_t> fresh_seed(const Analysis& analysis) {
  if (!analysis.random) return std::nullopt;
  const Unrecorded unrecorded;
  return torch::randint(std::numeric_limits<int32_t>::max(), {}, torch::kLong).item<int64_t>();
}

}  // namespace

/// Records the energy, after analysing it anew unless the record is one that has been seen.
Derivation::Refreshed Derivation::refresh(Model& model) {
  const ForwardPass pass;
  const auto options = model.tensor_options();
  const DeviceArithmetic arithmetic(options.device());
  CallTrace::give_up();  // An energy that calls this model cannot be followed that way.
  auto& standing = ModelCache::of(model)->standing;
  if (!standing) standing = std::make_shared<StandingRecord>();
  const auto with_record = [&](const std::shared_ptr<Analysis>& analysis, const Record& record) -> Refreshed {
    if (!is_recording()) standing->renew(model, analysis, record);
    return {pass, analysis, constants_of(record, analysis->plan ? analysis->plan->program : nullptr),
            arithmetic};
  };
  if (is_recording()) {
    // An energy calls this model. Its record gets the steps from our parameters, and nothing of the analysis.
    const auto analysis = [&] {
      const Unrecorded unrecorded;
      return refresh(model).analysis;
    }();
    return with_record(analysis, Energy(model, 0).record(analysis->v, analysis->h));
  }
  if (standing->still_holds(model)) return {pass, standing->analysis, standing->constants, arithmetic};
  auto& analyses = ModelCache::of(model)->analyses;
  return naming_model(model, [&]() -> Refreshed {
    for (auto known = analyses.begin(); known != analyses.end(); ++known) {
      const auto& analysis = *known;
      if (analysis->v.dtype() != options.dtype() || analysis->v.device() != options.device() ||
          analysis->thresholds != forced_planning_thresholds())
        continue;
      const auto record = Energy(model, 0).record(analysis->v, analysis->h);
      if (!analysis->describes(record)) {
        analysis->note_changed_numbers(record, ModelCache::of(model)->varying_numbers);
        continue;
      }
      std::rotate(analyses.begin(), known, known + 1);
      return with_record(analyses.front(), record);
    }
    const Differentiating outside_inference;
    make_state_ordinary(model);
    const auto analysis = [&] {
      const Inspecting inspecting;
      return std::make_shared<Analysis>(model);
    }();
    const auto record = Energy(model, 0).record(analysis->v, analysis->h);
    if (analysis->plan && !analysis->describes(record)) {
      analysis->plan.reset();
      analysis->obstacle = "the energy's operations change from call to call";
    }
    constexpr size_t most_analyses = 3;
    analyses.insert(analyses.begin(), analysis);
    analyses.resize(std::min(analyses.size(), most_analyses));
    return with_record(analysis, record);
  });
}

Derivation::Derivation(Model& model) : Derivation(model, refresh(model)) {}

Derivation::Derivation(Model& model, Refreshed refreshed)
    : model_(model),
      arithmetic_(refreshed.arithmetic),
      pass_(refreshed.pass),
      analysis_(refreshed.analysis),
      general_(Energy(model, fresh_seed(*analysis_)), analysis_),
      checks_(general_, *analysis_),
      fast_(analysis_->plan
                ? std::make_unique<FastPath>(*analysis_, *analysis_->plan, std::move(refreshed.constants))
                : nullptr) {}

std::string Derivation::obstacle(Quantity quantity, int64_t rows) {
  const Unrecorded while_planning;
  const bool same_operations = naming_model(model_, [&] { return analysis_->holds_for(energy(), rows); });
  const auto& cache = *ModelCache::of(model_);
  if (cache.force_general_path) return "the general path was asked for";
  if (!fast_) return analysis_->obstacle;
  if (analysis_->layers && quantity != Quantity::visible_given) return inexactness();
  const auto& costs = analysis_->costs(quantity);
  if (!costs.fast) return obstacle_in(*analysis_->plan, quantity);
  if (costs.general_is_cheaper() && !cache.force_fast_path)
    return "the fast path would be slower, at " + costs.fast->words;
  return same_operations ? "" : "the energy's operations change with the number of rows";
}

std::string Derivation::inexactness() const {
  if (!analysis_->layers) return {};
  return fmt::format(
      "the hidden units can only be sampled, in layers ({}), so p(h|v) and F have no closed form",
      analysis_->layers->describe(model_.hidden_layer()));
}

void Derivation::require_exact() const {
  if (analysis_->layers)
    fail("{}, and a sampled F would bias the result; use sm, cd or sml, or the functions of sampled.hpp",
         inexactness());
}

FastPath* Derivation::admit(Quantity quantity, const Tensor& values) {
  poll_host();
  const bool given_hidden = quantity == Quantity::visible_given;
  if (!given_hidden) require_exact();
  require_layer(analysis_->v.options(), given_hidden ? model_.hidden_layer() : model_.visible_layer(), values,
                given_hidden ? "h" : "v");
  if (given_hidden && analysis_->visible.empty())
    fail("p(v|h) does not factorise: {}", analysis_->visible_obstacle);
  const bool open = obstacle(quantity, values.size(0)).empty();
  given_hidden ? checks_.visible_given(values) : checks_.hidden_given(values);
  return open ? fast_.get() : nullptr;
}

JointTerms Derivation::joint_terms(const Tensor& v) {
  auto* path = admit(Quantity::free_energy, v);
  const auto terms = path != nullptr ? path->joint_terms(v) : std::nullopt;
  return terms ? *terms : general_.joint_terms(v);
}

Conditionals Derivation::hidden_given(const Tensor& v, const Tensor& beta) {
  if (analysis_->eliminates()) return analysis_->conditionals_from(joint_terms(v).tempered(beta));
  return {model_.hidden_layer(),
          make_conditionals(model_.hidden_layer(), analysis_->hidden, tempered(hidden_natural(v), beta))};
}

Natural Derivation::hidden_natural(const Tensor& v) {
  auto* path = admit(Quantity::free_energy, v);
  return path != nullptr ? path->hidden_natural(v) : general_.hidden_natural(v);
}

Natural Derivation::visible_natural(const Tensor& h) {
  auto* path = admit(Quantity::visible_given, h);
  return path != nullptr ? path->visible_natural(h) : general_.visible_natural(h);
}

Conditionals Derivation::visible_given(const Tensor& h, const Tensor& beta) {
  const auto& layer = model_.visible_layer();
  return {layer, make_conditionals(layer, analysis_->visible, tempered(visible_natural(h), beta))};
}

View& Derivation::view(int64_t key, const std::function<std::shared_ptr<View>(Model&)>& make) {
  auto& known = analysis_->views[key];
  if (!known || !known->views(model_)) known = make(model_);
  known->follow();
  return *known;
}

bool Derivation::visible_factorises() {
  if (model_.context_width() == 0) return !analysis_->visible.empty();
  auto& known = analysis_->factorises_given_context;
  try {
    if (!given_context_ && known.value_or(true))
      given_context_ = std::make_unique<Derivation>(view(-1, view_given_context));
    known = given_context_ && !given_context_->analysis().structure.hidden.coupled();
  } catch (const Error&) {
    known = false;  // They are outside the families.
  }
  return known.value();
}

Conditionals Derivation::modelled_given(const Tensor& v, const Tensor& h, const Tensor& beta) {
  if (model_.context_width() == 0 || !visible_factorises()) return visible_given(h, beta);
  return given_context_->hidden_given(torch::cat({v.slice(1, -model_.context_width()), h}, 1), beta);
}

Tensor Derivation::hidden_free_energy(const Tensor& h) {
  auto* path = admit(Quantity::visible_given, h);
  return path != nullptr ? path->hidden_free_energy(h) : general_.hidden_free_energy(h);
}

std::optional<Pairwise> Derivation::pairwise(const Tensor& v) {
  auto* path = model_.hidden_layer().empty() ? admit(Quantity::flip_differences, v) : nullptr;
  return path != nullptr ? path->pairwise(v) : std::nullopt;
}

std::vector<Tensor> Derivation::independent_units(const Tensor& v) {
  return admit(Quantity::flip_differences, v) != nullptr
             ? analysis_->plan->flips().required().independent_units
             : std::vector<Tensor>();
}

Marginal Derivation::marginal(const Tensor& v) {
  auto* path = admit(Quantity::free_energy, v);
  return path != nullptr ? path->marginal(v) : general_.marginal(v);
}

Tensor Derivation::free_energy(const Tensor& v) {
  // The energy may mean nothing outside a region, so it is not asked there.
  Tensor inside;
  for (const auto& [name, units, offset] : model_.visible_layer()) {
    if (!is_region(units)) continue;
    require_layer(analysis_->v.options(), model_.visible_layer(), v, "v");
    const auto own = is_inside(units, v.narrow(1, offset, units.width()));
    inside = inside.defined() ? inside & own : own;
  }
  const auto x = inside.defined() ? torch::where(inside, v, analysis_->v[0].detach()) : v;
  auto* path = admit(Quantity::free_energy, x);
  const auto energy = path != nullptr ? path->free_energy(x) : general_.free_energy(x);
  return inside.defined() ? torch::where(inside.squeeze(1), energy, INFINITY) : energy;
}

void Derivation::require_continuous(const Tensor& v) const {
  require_layer(analysis_->v.options(), model_.visible_layer(), v, "v");
  if (!analysis_->scored.empty()) return;
  const auto& block = model_.visible_layer().front();
  fail("block '{}' is {}, so it has no score; use flip_differences or count_differences", block.name,
       block.units.support);
}

Tensor Derivation::scored_part(const Tensor& x) const {
  if (std::ssize(analysis_->scored) == x.size(1)) return x;
  const auto mask =
      x.new_zeros({x.size(1)}, torch::kBool).index_fill_(0, table_on(analysis_->scored, x.device()), true);
  return torch::where(mask, x, 0);
}

std::string Derivation::score_fault() const {
  const auto& cut = analysis_->structure.smoothness.cut;
  if (cut.empty()) return {};
  return fmt::format(
      "{}: '{}' on a path from v hides part of the slope from autograd, so the score would be wrong; remove "
      "it, or "
      "use nce or sml",
      title_of(model_), cut);
}

Tensor Derivation::score(const Tensor& v) {
  require_continuous(v);
  if (const auto fault = score_fault(); !fault.empty()) throw Error(fault);
  checks_.derivatives(v, 1);
  return scored_part(force(v));
}

Tensor Derivation::force(const Tensor& v) {
  auto* path = admit(Quantity::score, v);
  return path != nullptr ? path->score(v) : general_.score(v);
}

ScoreTerms Derivation::score_terms(const Tensor& v) {
  require_continuous(v);
  require_smooth(v);
  return unchecked_score_terms(v);
}

MeanScoreTerms Derivation::mean_score_terms(const Batch& batch, const std::array<double, 3>& factors) {
  const auto& [v, weights] = batch;
  require_continuous(v);
  const bool fitting_weights =
      !weights.defined() || (weights.sizes() == v.sizes().slice(0, 1) &&
                             weights.options().type_equal(v.options()) && !weights.requires_grad());
  if (&on_real_line() != this || any_units(analysis_->visible_layer, is_region) || !fitting_weights)
    return means_of(score_terms(v), batch, factors);
  require_smooth(v);
  auto* path = admit(Quantity::score_terms, v);
  return path != nullptr ? path->mean_score_terms(batch, factors)
                         : means_of(flat_score_terms(v), batch, factors);
}

ScoreTerms Derivation::flat_score_terms(const Tensor& v) {
  if (auto* path = admit(Quantity::score_terms, v)) return path->score_terms(v);
  const auto& scored = analysis_->scored;
  if (std::ssize(scored) == v.size(1)) return general_.score_terms(v);
  auto terms = general_.score_terms(v, table_on(scored, v.device()));
  terms.error = 0.5 * scored_part(force(v)).square().sum(1);
  return terms;
}

Tensor Derivation::contraction(const Tensor& v) {
  auto* path = analysis_->structure.hidden.coupled() ||
                       (!analysis_->scored.empty() && std::ssize(analysis_->scored) < v.size(1))
                   ? nullptr
                   : admit(Quantity::score_terms, v);
  return path != nullptr ? path->contraction(v) : Tensor();
}

Tensor Derivation::flip_differences(const Tensor& v, const Tensor& units) {
  auto* path = admit(Quantity::flip_differences, v);
  const auto all = uniform_discrete_units(model_.visible_layer());
  if (!all)
    fail("a choice of units to flip needs them all binary, all spins, or all one-hot with the same states");
  const auto integers = v.options().dtype(torch::kLong);
  Tensor columns;
  if (units.defined()) {
    if (units.dim() != 1 || units.numel() == 0 || units.scalar_type() != torch::kLong) {
      fail("the units to flip must be a non-empty list of int64 indices");
    }
    columns = (uploaded(units, integers).unsqueeze(1) * all->states + torch::arange(all->states, integers))
                  .flatten();
  }
  return flips_of_columns(path, v, columns, model_.context_width() > 0);
}

Tensor Derivation::flips_of_columns(FastPath* path, const Tensor& v, const Tensor& columns, bool of_context) {
  const auto units = uniform_discrete_units(model_.visible_layer()).value();
  const auto& plan = analysis_->plan;
  if (path != nullptr && (!plan->tree || plan->tree_moves(plan->flipped_block(of_context)).path))
    return path->flip_differences(v, units, columns, of_context);
  return general_.flip_differences(
      v, units, columns.defined() ? columns : torch::arange(v.size(1), v.options().dtype(torch::kLong)));
}

std::string Derivation::block_differences_obstacle(int64_t rows, const Layer& blocks) {
  if (auto reason = obstacle(Quantity::free_energy, rows); !reason.empty()) return reason;
  const Unrecorded while_planning;
  const auto& plan = *analysis_->plan;
  if (!plan.moves().path) return plan.moves().obstacle;
  for (const auto& block : blocks) {
    const auto is_it = [&](const Block& whole) {
      return whole.offset == block.offset && whole.units.width() == block.units.width();
    };
    if (!has_steps(block.units)) continue;
    if (plan.tree && !plan.tree_moves(block).path) return plan.tree_moves(block).obstacle;
    if (plan.moves().required().others.empty()) continue;
    if (std::ranges::none_of(plan.visible_layer, is_it)) return "only a part of a block is to move";
    if (!plan.other_moves(block).path) return plan.other_moves(block).obstacle;
  }
  return {};
}

std::vector<Tensor> Derivation::block_differences(const Tensor& v, const Layer& blocks, double step) {
  if (uniform_discrete_units(model_.visible_layer())) {
    const auto first = blocks.front().offset, end = blocks.back().offset + blocks.back().units.width();
    const auto columns =
        end - first == v.size(1) ? Tensor() : torch::arange(first, end, v.options().dtype(torch::kLong));
    const auto all = flips_of_columns(admit(Quantity::flip_differences, v), v, columns,
                                      end > width(model_.modelled_layer()));
    std::vector<Tensor> differences;
    for (const auto& block : blocks)
      differences.push_back(all.narrow(1, block.offset - first, block.units.width()));
    return differences;
  }
  admit(Quantity::free_energy, v);
  if (block_differences_obstacle(v.size(0), blocks).empty()) return fast_->block_differences(v, blocks, step);
  std::vector<Tensor> differences;
  for (const auto& block : blocks) differences.push_back(general_.block_differences(v, block, step));
  return differences;
}

bool updates_buffers(Model& model) {
  const Inspecting inspecting;
  return std::ranges::any_of(energies_in(model), [](Model* part) {
    const Derivation refreshed(*part);
    return !ModelCache::of(*part)->updated_buffers.empty();
  });
}

}  // namespace harmonium::detail
