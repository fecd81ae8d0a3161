// Data augmentation (Tanner and Wong 1987): Gibbs sampling that draws the hidden unit and the holes of each
// row given the parameters, and then the parameters given those. Each member of an ensemble is a chain of its
// own.
#include <ATen/Parallel.h>

#include "harmonium/derive.hpp"
#include "harmonium/mixture_form.hpp"
#include "harmonium/registry.hpp"

namespace harmonium::objectives {
namespace {

/// What all the chains read.
struct TrainingRows {
  TrainingRows(const Layer& visible, const Batch& rows, const Tensor& first_state)
      : cells(visible, rows.values),
        weights(rows.weights.defined() ? rows.weights.to(torch::kCPU, torch::kDouble)
                                       : torch::ones({cells.x.size(0)}, torch::kDouble)),
        category(torch::repeat_interleave(first_state.diff())),
        states((cells.codes + first_state.slice(0, 0, -1)).clamp_min(0)),
        known((cells.codes >= 0) * weights.unsqueeze(1)),
        rates(normalised(states.flatten().bincount(known.flatten(), category.numel()).to(torch::kDouble) +
                         0.5)) {
    // Values that were rounded to a step s stand for an interval, whose variance is s²/12.
    const auto gaps = torch::constant_pad_nd(std::get<0>(cells.x.sort(0)).diff(1, 0), {0, 0, 0, 1});
    const auto step = torch::where(gaps > 0, gaps, 1).amin(0);
    rounding = (step.square() / 12).clamp_min(1e-6).diag();
  }

  /// Sums a last axis of all states over each category.
  Tensor totals(const Tensor& counts) const {
    auto shape = counts.sizes().vec();
    shape.back() = cells.codes.size(1);
    return counts.new_zeros(shape).index_add_(-1, category, counts);
  }
  Tensor normalised(const Tensor& counts) const { return counts / totals(counts).index_select(-1, category); }

  MixtureCells cells;
  Tensor weights;   // [rows]
  Tensor category;  // Of each state.
  Tensor states;    // [rows, categories]: the place of each cell's state among all.
  Tensor known;     // The same: the row's weight, or 0 for a hole.
  Tensor rates;     // Of each state, over all rows.
  Tensor rounding;  // A covariance that every row adds.
};

/// One member. The priors are hierarchical, so the data say how alike the components are:
///   covariances ~ inverse Wishart(ν, νS);  means ~ N(those of all rows);  probabilities ~ Dirichlet(α ·
///   rates).
/// S is drawn too. ν and each category's α climb their marginal likelihoods.
class MemberChain {
 public:
  /// `strengths` holds ν and then the α, and is changed in place.
  MemberChain(const TrainingRows& rows, MixtureForm start, Tensor strengths, uint64_t seed)
      : form(std::move(start)),
        rows_(rows),
        strengths_(std::move(strengths)),
        generator_(make_generator(seed)) {}

  /// With `parts`, the rows are divided afresh among that many components.
  void sweep(int64_t parts = 0) {
    const auto given = form.given(rows_.cells, 1, /*with_means=*/false, generator_);
    const auto x = given.x[0],
               components = parts > 0 ? nearest_of_random_rows(x, parts) : given.components[0];
    const auto sizes = components.bincount();
    // A component of very few rows would give their values away.
    constexpr int64_t fewest_rows = 5;
    const auto kept = (sizes >= sizes.max().clamp_max(fewest_rows)).nonzero().flatten();

    // Σ w·(1, x)(1, x)′ over the rows of each component.
    const auto extended = torch::constant_pad_nd(x, {1, 0}, 1) * rows_.weights.sqrt().unsqueeze(1);
    std::vector<Tensor> moments;
    for (const auto& own :
         extended.index_select(0, components.argsort(/*stable=*/true))
             .split_with_sizes({sizes.const_data_ptr<int64_t>(), static_cast<size_t>(sizes.numel())}))
      moments.push_back(own.t().mm(own));
    const auto sums = torch::stack(moments).index_select(0, kept);
    const auto all_states = rows_.category.numel();
    const auto counts = (rows_.states + all_states * components.unsqueeze(1))
                            .flatten()
                            .bincount(rows_.known.flatten(), sizes.numel() * all_states)
                            .view({sizes.numel(), all_states})
                            .to(torch::kDouble);

    form.log_weights = gamma(sums.select(1, 0).select(1, 0)).log().log_softmax(0);
    draw_probabilities(counts.index_select(0, kept));
    draw_gaussians(sums);
  }

  MixtureForm form;

 private:
  Tensor gamma(const Tensor& shape) { return torch::_standard_gamma(shape.clamp_min(1e-6), generator_); }
  Tensor normal(c10::IntArrayRef shape) { return torch::randn(shape, generator_, torch::kDouble); }
  static Tensor inverse(const Tensor& x) { return torch::cholesky_inverse(torch::linalg_cholesky(x)); }
  static Tensor log_det(const Tensor& x) {
    return 2 * torch::linalg_cholesky(x).diagonal(0, -2, -1).log().sum(-1);
  }
  /// [3, ...]: a little less, the same, and a little more.
  static Tensor around(const Tensor& x) { return torch::stack({x / 1.3, x, x * 1.3}); }

  /// Draws from Wishart(freedom, inverse_scale⁻¹), by Bartlett's decomposition.
  Tensor wishart(const Tensor& freedom, const Tensor& inverse_scale) {
    const auto diagonal =
        (2 * gamma((freedom.unsqueeze(-1) - torch::arange(inverse_scale.size(-1))) / 2)).sqrt();
    const auto root = torch::linalg_solve_triangular(
        torch::linalg_cholesky(inverse_scale).mT(),
        normal(inverse_scale.sizes()).tril(-1) + diagonal.diag_embed(), /*upper=*/true);
    return root.matmul(root.mT());
  }

  Tensor nearest_of_random_rows(const Tensor& x, int64_t count) {
    const auto chosen = torch::randperm(x.size(0), generator_).slice(0, 0, count);
    const auto places = x.clamp(-3, 3).to(torch::kFloat), centres = places.index_select(0, chosen);
    auto closeness = places.mm(centres.t()) - centres.square().sum(1) / 2;
    for (const auto& codes : rows_.cells.codes.unbind(1))
      closeness -= 4 * ((codes.unsqueeze(1) != codes.take(chosen)) & (codes.unsqueeze(1) >= 0) &
                        (codes.take(chosen) >= 0));
    return closeness.argmax(1);
  }

  /// `counts` is [components, states].
  void draw_probabilities(const Tensor& counts) {
    const auto alpha = strengths_.slice(0, 1), tried = around(alpha).clamp(0.05, 1e4).unsqueeze(1);
    const auto prior = [&](const Tensor& strength) {
      return strength.index_select(-1, rows_.category) * rows_.rates;
    };
    const auto evidence = tried.lgamma() - (tried + rows_.totals(counts)).lgamma() +
                          rows_.totals((prior(tried) + counts).lgamma() - prior(tried).lgamma());
    if (counts.size(0) > 1 && alpha.numel() > 0)
      alpha.copy_(tried.squeeze(1).gather(0, evidence.sum(1).argmax(0, true))[0]);
    // No state is impossible in any component.
    form.log_probabilities = rows_.normalised(gamma(counts + prior(alpha)) + 1e-4 * rows_.rates).log();
  }

  /// `moments` is [components, 1 + reals, 1 + reals].
  void draw_gaussians(const Tensor& moments) {
    const auto count = moments.size(0), reals = moments.size(1) - 1;
    if (reals == 0) {
      std::tie(form.means, form.covariances) =
          std::pair(moments.new_empty({count, 0}), moments.new_empty({count, 0, 0}));
      return;
    }
    const auto summary = [&](const Tensor& of) {
      const auto n = of.slice(1, 0, 1).slice(2, 0, 1).clamp_min(1e-6),
                 mean = of.slice(1, 1).slice(2, 0, 1) / n;
      return std::tuple(n, mean, of.slice(1, 1).slice(2, 1) + n * (rows_.rounding - mean * mean.mT()));
    };
    auto [n, mean, scatter] = summary(moments);
    const auto [total, centre, total_scatter] = summary(moments.sum(0, true));
    // Rows that are hardly more than the columns would find exact relations that are not there.
    const auto ridge = reals * (-total / (2 * reals)).exp() * torch::eye(reals, torch::kDouble);
    scatter = scatter + ridge / count;

    const auto nu = strengths_[0], freedom = n.flatten() - 1;
    const auto shared = wishart(nu * form.covariances.size(0), nu * inverse(form.covariances).sum(0));
    const auto tried =
        around(nu - reals - 1).clamp_max(total.squeeze() / count).clamp_min(2).view({3, 1}) + reals + 1;
    const auto prior = tried.view({3, 1, 1, 1}) * shared;
    const auto evidence = ((tried + freedom) / 2).mvlgamma(reals) - (tried / 2).mvlgamma(reals) +
                          (tried * log_det(prior) - (tried + freedom) * log_det(prior + scatter)) / 2;
    const auto precisions = wishart(nu + freedom, scatter + nu * shared);
    if (count > 1) nu.copy_(tried.take(evidence.sum(1).argmax()));
    form.covariances = inverse(precisions);

    const auto root = torch::linalg_cholesky(n * precisions + inverse((total_scatter + ridge) / total));
    const auto noise = torch::linalg_solve_triangular(root.mT(), normal(mean.sizes()), /*upper=*/true);
    form.means = (centre + torch::cholesky_solve(n * precisions.bmm(mean - centre), root) + noise).squeeze(2);
  }

  const TrainingRows& rows_;
  Tensor strengths_;
  Generator generator_;
};

/// An epoch is `sweeps` sweeps of each member. The loss is F, which is −log p for such a model.
class DataAugmentation : public Objective {
 public:
  explicit DataAugmentation(const Options& options) : sweeps_(options.size("sweeps", 8)) {}

  Traits traits() const override { return {.uses = {"free_energy"}, .updates_itself = true}; }
  void require(Model& model) const override {
    if (dynamic_cast<MixtureEnsemble*>(&model) == nullptr)
      throw Error("da draws the members of a MixtureEnsemble, such as the model table");
  }
  Loss evaluate(Model& model, const Batch& batch, const Draws& /*draws*/) override {
    return {batch.mean(free_energy(model, batch.values))};
  }

  void update(Model& model, const Batch& batch, Generator& generator) override {
    auto& ensemble = dynamic_cast<MixtureEnsemble&>(model);
    const auto whole = mixture_form(model);
    if (!whole) throw Error("da needs an energy that has a mixture form");
    const TrainingRows rows(model.visible_layer(), batch, whole->first_state);
    const auto components = torch::arange(whole->log_weights.size(0)).view({ensemble.members(), -1});
    const auto seeds = torch::empty({ensemble.members()}, torch::kLong).random_(generator);
    const bool first = !strengths_.any().item<bool>();
    const auto reals = rows.cells.x.size(1);
    if (first) strengths_.fill_(2).select(1, 0).fill_(reals + 4);
    const MixtureForm standard{torch::zeros({1}, torch::kDouble), rows.rates.log().unsqueeze(0),
                               torch::zeros({1, reals}, torch::kDouble),
                               torch::eye(reals, torch::kDouble).unsqueeze(0), whole->first_state};
    std::vector<MemberChain> chains;
    for (const auto& own : components.unbind()) {
      constexpr double no_weight = -100;
      const auto member = std::ssize(chains);
      chains.emplace_back(
          rows, first ? standard : whole->select(own.masked_select(whole->log_weights.take(own) > no_weight)),
          strengths_[member], seeds[member].item<int64_t>());
    }
    at::parallel_for(0, ensemble.members(), 1, [&](int64_t begin, int64_t end) {
      for (auto member = begin; member < end; ++member) {
        // A single Gaussian comes first, so that the holes follow its trends before the rows are divided.
        for (int64_t sweep = first ? -5 * sweeps_ : 0; sweep < sweeps_; ++sweep)
          chains[member].sweep(first && sweep == 0 ? components.size(1) : 0);
      }
    });
    for (int64_t member = 0; const auto& chain : chains) ensemble.set_member(member++, chain.form);
  }

 protected:
  void prepare(Model& model, const Batch& data) override {
    const auto categories = MixtureCells(model.visible_layer(), data.values).codes.size(1);
    const auto members = dynamic_cast<MixtureEnsemble&>(model).members();
    strengths_ = register_buffer("strengths", torch::zeros({members, 1 + categories}, torch::kDouble));
  }

 private:
  int64_t sweeps_;
  Tensor strengths_;  // Of each member's priors; zero before the first epoch.
};

const bool da_registered = register_objective<DataAugmentation>("harmonium/da");

}  // namespace
}  // namespace harmonium::objectives
