#include "samplers/drawing.hpp"

#include <ranges>

#include "derive/moves/domain_moves.hpp"
#include "model/layer.hpp"
#include "samplers/mixtures.hpp"
#include "samplers/mode_search.hpp"
#include "samplers/step_costs.hpp"
#include "samplers/transition.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

/// How hard one attempt tries.
struct Workload {
  int64_t steps;
  int64_t annealing_steps = 0;
  int64_t wanted_size = 0;  ///< Of the annealed population, in independent draws.
  double seconds = 0;       ///< For each row.
};

/// Nested R-hat needs about this many independent draws to come under its limit.
constexpr int64_t least_population = 200;

/// One attempt at a few rows.
class Drawing {
 public:
  Drawing(Model& model, const Tensor& rows, const DrawOptions& options, Generator& generator,
          std::function<void(double)> on_progress)
      : target_(model, rows, options.shared),
        options_(options),
        generator_(generator),
        on_progress_(std::move(on_progress)) {}

  Drawn by_plain_chains() {
    auto& model = target_.model();
    auto local = target_.own_generator(generator_);
    const auto count = target_.share(options_.chains).size(), columns = width(model.visible_layer());
    const auto random = options_.start.defined()
                            ? target_.share(options_.chains).of(options_.start)
                            : start_chains(model, target_.rows() * count, local, options_.sampler).v;
    const auto states =
        torch::constant_pad_nd(random, {0, target_.width() - columns}).unflatten(0, {-1, count});
    const auto v = (target_.holds_units() ? target_.with_domains_spread(states, local) : states)
                       .narrow(2, 0, columns)
                       .flatten(0, 1)
                       .contiguous();
    const auto run = advance({.v = v, .held = target_.held(count, columns)}, options_.steps, {});
    return result(run, torch::zeros({target_.rows(), options_.chains}, torch::kDouble), false);
  }

  /// `search_seconds` is for all the rows.
  Drawn with(const Workload& work, double search_seconds) {
    const auto path = make_annealing_path(target_);
    auto local = generator_on(target_.options().device(), generator_);
    const auto known =
        options_.start.defined() ? target_.states_of(options_.start.unsqueeze(0), local) : Tensor();
    const auto modes = find_modes(target_, *path, known, affordable_starts(target_, *path, search_seconds),
                                  std::min<int64_t>(16, options_.chains), generator_);
    // Each mode that may matter gets as many chains as any other, so that one which traps them shows.
    const auto margin = 6 + 0.02 * target_.free().sum(2);
    const auto matters = modes.log_weights > modes.log_weights.amax(1, true) - margin;
    const auto order = std::get<1>(modes.log_weights.sort(1, /*descending=*/true));
    const auto components =
        order.gather(1, torch::arange(options_.chains, order.options()) % matters.sum(1, true));
    const auto starts = path->sample(modes, components, local);
    const auto run = advance(chains_at(starts, modes), work.steps, modes.centres);
    if (work.annealing_steps > 0) {
      const auto typical =
          known.defined() ? known : target_.states_of(torch::cat({run.middle, run.states.back()}, 1), local);
      return by_annealing(*path, modes, typical, work);
    }
    // Chains that stay in their modes are weighed by those modes' masses, as the best guess that there is.
    const auto counts = torch::zeros_like(modes.log_weights)
                            .scatter_add(1, components, torch::ones_like(components, torch::kDouble));
    return result(run, (modes.log_weights - counts.log()).gather(1, components).cpu(), true);
  }

 private:
  struct Run {
    Chains chains;
    int64_t steps;
    Mixing mixing{};
    // Of all ranks' chains, [rows, chains, visible width].
    Tensor means{};
    Tensor middle{};
    std::vector<Tensor> states{};  // As often as the draws need, with the last ones last.
  };

  Chains chains_at(const Tensor& states, const Base& modes) {
    auto local = target_.own_generator(generator_);
    auto chains = target_.chains_at(target_.share(states.size(1)).of(states, 1), local);
    if (chains.hidden.defined()) chains.hidden = chains.hidden.repeat({options_.sampler.temperatures, 1});
    chains.step_size = modes.step_size;
    return chains;
  }

  /// Step sizes adapt in the first third, which is left out. The rest is an exact Markov chain.
  Run advance(Chains chains, int64_t steps, const Tensor& centres) {
    auto local = target_.own_generator(generator_);
    const auto by_row = [&](const Tensor& v) { return v.unflatten(0, {target_.rows(), -1}); };
    const auto count = target_.joined(by_row(chains.v)).size(1);
    const auto rounds = std::max<int64_t>(1, (options_.draws + count - 1) / count), burn_in = steps / 3;
    const auto kept = std::max(steps - burn_in, rounds > 1 ? rounds : 0);
    int64_t done = 0;
    const auto tell = [&] {
      on_progress_(static_cast<double>(++done) / static_cast<double>(burn_in + kept));
    };
    auto sampler = options_.sampler;
    chains = Transition(target_.model(), sampler).run(chains, burn_in, local, [&](auto&, auto&) { tell(); });
    const auto middle = by_row(chains.v).clone();

    sampler.adapt = false;
    MixingRecord record(target_, centres);
    const auto& layer = target_.model().visible_layer();
    auto total = for_averaging(layer, chains.v) * (kept > 0 ? 0 : 1);
    std::vector<Tensor> states;
    const auto observe = [&](const Tensor& v, const Tensor& estimate) {
      tell();
      const auto is_due = [&](int64_t times) {
        return (done - burn_in) * times / kept > (done - burn_in - 1) * times / kept;
      };
      total += for_averaging(layer, estimate) / kept;
      if (kept >= MixingRecord::length && is_due(MixingRecord::length)) record.add(by_row(v));
      if (is_due(rounds)) states.push_back(target_.joined(by_row(v)).clone());
    };
    chains = Transition(target_.model(), sampler).run(chains, kept, local, observe);
    if (states.empty()) states.push_back(target_.joined(middle));
    if (!states.back().isfinite().all().item<bool>())
      fail("the chains ran off to infinity; the model's density may not be normalisable");
    return {chains, burn_in + kept, record.result(), target_.joined(by_row(total)), target_.joined(middle),
            states};
  }

  /// `log_weights` of the chains, [rows, chains], are for the rows that have not mixed.
  Drawn result(const Run& run, const Tensor& log_weights, bool shuffled, Tensor mixed = {}) {
    const auto count = log_weights.size(1);
    if (!mixed.defined()) mixed = run.mixing.r_hat <= largest_r_hat(count);
    const auto weights = log_weights.masked_fill(mixed.unsqueeze(1), 0);
    auto chosen = systematic_draws(weights, count, generator_);
    if (shuffled) chosen = chosen.gather(1, torch::rand(chosen.sizes(), generator_).argsort(int64_t{1}));
    std::vector<Tensor> draws;
    for (const auto& states : std::views::reverse(run.states))
      draws.push_back(taken(states, chosen.to(states.device())));
    return {weights.softmax(1).to(run.means.options()).unsqueeze(1).bmm(run.means).squeeze(1),
            torch::cat(draws, 1).slice(1, 0, options_.draws).transpose(0, 1),
            run.mixing,
            mixed,
            run.steps,
            0,
            run.chains.step_size,
            run.chains.acceptance};
  }

  /// A short annealing teaches the bases, and shows how many chains the long one needs. The two must agree.
  Drawn by_annealing(AnnealingPath& path, const Base& modes, const Tensor& typical, const Workload& work) {
    Annealer annealer(target_, path, typical, generator_, [&] { on_progress_(1); });
    constexpr int64_t pilots = 64;
    const auto pilot = annealer.anneal(pilots, work.annealing_steps / 4 + 1);
    if (!options_.start.defined()) annealer.refit_broad_base();
    // Four times the steps leave a quarter of the variance of the log weights, at best.
    const auto efficiency = std::sqrt(std::min(1.0, pilot.effective_size().min().item<double>() / pilots));
    const auto chains =
        static_cast<int64_t>(static_cast<double>(work.wanted_size) / std::max(efficiency, 0.4));
    const auto& population = annealer.anneal(chains, work.annealing_steps);

    const auto count = std::max(options_.chains, least_population);
    const auto states = taken(population.states, systematic_draws(population.log_weights, count, generator_));
    auto run = advance(chains_at(states, modes), work.steps, {});
    run.mixing = mixing_of(target_, population);
    const auto agree =
        (population.log_z - pilot.log_z).abs() <= 0.1 + 3 * population.error.hypot(pilot.error);
    const auto enough = target_.agreed(run.mixing.effective_size >= work.wanted_size / 2);
    auto drawn = result(run, torch::zeros({target_.rows(), count}, torch::kDouble), true,
                        agree.cpu() & enough & (run.mixing.r_hat <= largest_r_hat(count)));
    drawn.annealing_steps = work.annealing_steps;
    return drawn;
  }

  Target target_;
  const DrawOptions& options_;
  Generator& generator_;
  std::function<void(double)> on_progress_;
};

/// The first chains, and then ever harder attempts in the order of their cost.
std::vector<Workload> workloads_for(Model& model, const Tensor& rows, const DrawOptions& options) {
  constexpr int64_t shortest = 48;
  Target target(model, rows.sum(0, true), false);  // A unit is free here if it is in any row.
  const auto path = make_annealing_path(target);
  const auto& sampler = options.sampler;
  const double move =
      static_cast<double>(sampler.temperatures) *
      seconds_for_a_move(target.derivation(), sampler_method(model, sampler), sampler.leapfrog_steps);
  const auto steps = std::max(shortest, options.steps);
  const double first = move * static_cast<double>(options.chains * steps);
  std::vector<Workload> workloads;
  if (rows.size(0) == 1 && anneals_over_levels(target)) {
    // The levels reach modes that a search misses, and they give each draw a chain of its own.
    constexpr int64_t last_steps = 9;
    const auto wanted = std::max(least_population, options.draws);
    for (const int64_t times : {1, 4, 16}) {
      const auto length = times * std::max(shortest, options.steps / 8);
      workloads.push_back({last_steps, length, wanted,
                           3 * static_cast<double>(length * wanted) * path->seconds_for_a_step()});
    }
    return workloads;
  }
  for (const int64_t times : {1, 4, 16, 64})
    workloads.push_back({times * steps, 0, 0, static_cast<double>(times) * first});
  for (auto length = path->usual_temperatures() / 64; length <= 4 * path->usual_temperatures(); length *= 4) {
    // Two bases, and about one and a half chains for each independent draw.
    const double each_draw = 3 * static_cast<double>(length) * path->seconds_for_a_step();
    const auto affordable =
        static_cast<int64_t>((first + options.seconds / 10) / each_draw / static_cast<double>(rows.size(0)));
    const auto wanted = std::max(least_population, std::min(options.draws, affordable));
    const double after = move * static_cast<double>(std::max(options.chains, least_population) * steps);
    workloads.push_back({steps, length, wanted, first + after + each_draw * static_cast<double>(wanted)});
  }
  std::ranges::stable_sort(workloads, {}, &Workload::seconds);
  return workloads;
}

/// Puts the results of some rows among those of all.
void take_over(Drawn& all, const Drawn& some, const Tensor& index, int64_t rows) {
  const auto put = [&](Tensor& into, const Tensor& part, int64_t axis) {
    auto shape = part.sizes().vec();
    shape[axis] = rows;
    if (!into.defined()) into = part.new_zeros(shape);
    into.index_copy_(axis, index.to(part.device()), part);
  };
  put(all.mean, some.mean, 0);
  put(all.draws, some.draws, 1);
  put(all.mixed, some.mixed, 0);
  for (const auto part : {&Mixing::r_hat, &Mixing::effective_size, &Mixing::unit})
    put(all.mixing.*part, some.mixing.*part, 0);
  std::tie(all.steps, all.annealing_steps, all.step_size, all.acceptance) =
      std::tie(some.steps, some.annealing_steps, some.step_size, some.acceptance);
}

}  // namespace

Drawn draw(Model& model, const Tensor& rows, const DrawOptions& options, Generator& generator) {
  if (options.temper && options.sampler.method == "langevin")
    fail(
        "langevin makes no Metropolis test, so its chains never give true draws; choose mala, or give "
        "--plain");
  const auto total = rows.size(0);
  const auto workloads =
      options.temper ? workloads_for(model, rows, options) : std::vector<Workload>{{options.steps}};
  const double first = workloads.front().seconds * static_cast<double>(total);
  double budget = options.seconds + (1 + options.repeats) * first, reached = 0;
  Drawn all;
  auto open = torch::arange(total);
  const auto by_chains = torch::zeros({total}, torch::kDouble);  // Each row's last R-hat without annealing.
  for (const auto& work : workloads) {
    // Chains that are far from agreeing will not do so at four times the length.
    auto chosen = open;
    if (work.annealing_steps == 0 && work.steps > 4 * workloads.front().steps)
      chosen = open.masked_select(by_chains.take(open) < largest_r_hat(options.chains) + 0.4);
    if (all.mean.defined())
      chosen = chosen.slice(0, 0, static_cast<int64_t>(std::min(1e15, budget / work.seconds)));
    if (chosen.numel() == 0) continue;
    budget -= work.seconds * static_cast<double>(chosen.numel());

    const auto chains = std::max(options.chains, 2 * work.wanted_size);
    const auto parts = chosen.split(std::max<int64_t>(1, affordable_batch(model, 2048) / chains));
    const double span = options.temper ? (1 - reached) / 2 : 1;
    for (double done = 0; const auto& index : parts) {
      const auto tell = [&, least = 0.0](double fraction) mutable {
        least = std::max(least, fraction);
        if (options.on_progress)
          options.on_progress(reached + span * (done + least) / static_cast<double>(parts.size()));
      };
      Drawing attempt(model, rows.index_select(0, index.to(rows.device())), options, generator, tell);
      // The search takes a third of the chains' time, or half a second in all if that is more.
      const double seconds =
          std::max(workloads.front().seconds / 3, 0.5 / static_cast<double>(chosen.numel()));
      const auto some = options.temper ? attempt.with(work, seconds * static_cast<double>(index.numel()))
                                       : attempt.by_plain_chains();
      take_over(all, some, index, total);
      if (work.annealing_steps == 0) by_chains.index_copy_(0, index, some.mixing.r_hat);
      ++done;
    }
    reached += span;
    open = (~all.mixed).nonzero().flatten();
    open = open.take(all.mixing.r_hat.take(open).argsort(int64_t{0}, /*descending=*/true));
  }
  if (options.on_progress) options.on_progress(1);
  all.mean = from_average(model.visible_layer(), all.mean, rows);
  return all;
}

}  // namespace harmonium::detail
