#include <random>

#include "checking/checks.hpp"
#include "model/layer.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// Builds random smooth expressions from elementwise operations, projections, rearrangements and reductions.
class Composer {
 public:
  using Expression = std::function<Tensor(Custom&, const Tensor&)>;

  explicit Composer(uint64_t seed) : engine_(seed) {}

  int64_t pick(int64_t count) { return static_cast<int64_t>(engine_() % count); }

  /// A function of `inputs` columns with `width` columns.
  Expression compose(int64_t inputs, int64_t width, int depth) {
    if (depth == 0) {
      if (inputs == width && pick(2) == 0) return [](Custom&, const Tensor& v) { return v; };
      return [W = fresh({inputs, width})](Custom& m, const Tensor& v) { return v.matmul(m[W]); };
    }
    const auto x = compose(inputs, width, depth - 1);
    switch (pick(9)) {
      case 0:
        return [x, y = compose(inputs, width, depth - 1)](Custom& m, auto& v) {
          return x(m, v) - 0.5 * y(m, v);
        };
      case 1:
        return [x, y = compose(inputs, width, 0)](Custom& m, auto& v) { return x(m, v) * y(m, v); };
      case 2:
        return [x, a = fresh({width}), b = fresh({})](Custom& m, auto& v) {
          return (x(m, v) + m[b]) / m[a].exp();
        };
      case 3:
        return [x](Custom& m, auto& v) { return x(m, v).roll(1, 1); };
      case 4:
        return [y = compose(inputs, inputs, depth - 1), W = fresh({width, inputs}), b = fresh({width})](
                   Custom& m, auto& v) { return torch::linear(y(m, v), m[W], m[b]); };
      case 5:
        return [y = compose(inputs, 2 * width, depth - 1)](Custom& m, auto& v) {
          return y(m, v).unflatten(1, {-1, 2}).mean(2);
        };
      case 6:
        return [x, y = compose(inputs, inputs, depth - 1)](Custom& m, auto& v) {
          return x(m, v) + 0.3 * y(m, v).sum(1, true);
        };
      default:
        return [x, f = elementwise()](Custom& m, auto& v) { return f(x(m, v)); };
    }
  }

  Custom::Shapes shapes;

 private:
  std::string fresh(const std::vector<int64_t>& shape) {
    return shapes.emplace_back("p" + std::to_string(shapes.size()), shape).first;
  }

  std::function<Tensor(const Tensor&)> elementwise() {
    const std::vector<std::function<Tensor(const Tensor&)>> functions{
        [](auto& x) { return x.tanh(); },
        [](auto& x) { return x.square(); },
        [](auto& x) { return torch::softplus(x); },
        [](auto& x) { return torch::log_sigmoid(x); },
        [](auto& x) { return x.sin() * x; },
        [](auto& x) { return 1 / (1 + x * x); },
        [](auto& x) { return (2 + x.cos()).pow(1.5); },
        [](auto& x) { return torch::atan2(x, 1 + x.square()); },
        [](auto& x) { return 1 - x; }};
    return functions[pick(std::ssize(functions))];
  }

  std::mt19937_64 engine_;
};

}  // namespace

TEST_CASE("the two paths agree on random energies") {
  std::map<std::string, int> fast;
  for (uint64_t seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    Composer composer(seed);
    const auto d = 1 + composer.pick(4), k = 1 + composer.pick(4);
    const auto visible = std::vector{real(d), real(d), binary(d), spin(d), one_hot(d, 3)}[composer.pick(5)];
    const auto hidden =
        std::vector{binary(k), spin(k), one_hot(k, 2), real(k), positive(k)}[composer.pick(5)];
    const auto some = [&](int64_t width) {
      return composer.compose(visible.width(), width, static_cast<int>(composer.pick(3)));
    };
    const auto first = some(hidden.width()), second = some(hidden.width()), rest = some(visible.width());
    const bool varies = composer.pick(2) == 0, gamma = composer.pick(2) == 0;

    Custom model({visible}, {hidden}, composer.shapes, [&](Custom& m, const Tensor& v, const Hidden& blocks) {
      const auto h = blocks["h"].flatten(1);
      const auto scale = varies ? 0.5 + second(m, v).sigmoid() : torch::ones_like(h);
      const auto coupling = hidden.discrete() ? first(m, v) * h
                            : hidden.support == "positive" && gamma
                                ? (1 + first(m, v).square()) * h - scale * h.log()
                                : 0.5 * scale * (h - first(m, v)).square();
      return coupling.sum(1) + (rest(m, v) + v.square()).sum(1);
    });
    if (composer.shapes.empty()) model.register_parameter("unused", torch::zeros({1}, torch::kDouble));
    for (const auto& [name, found] : explain(model).routes) fast[name] += found.path == "fast" ? 1 : 0;
    auto generator = make_generator(seed);
    const auto finding = detail::check_paths(
        model, random_visible(model, 5, seed),
        detail::random_states(model.hidden_layer(), 5, torch::kDouble, generator), generator);
    CAPTURE(finding.where);
    CHECK(finding.skipped.empty());
    CHECK(finding.error < 1e-9);
  }
  // Agreement means little unless the fast paths were really taken.
  for (const auto& [name, count] : fast) {
    CAPTURE(name);
    CHECK(count >= 20);
  }
}

}  // namespace harmonium::test
