#include "structure/rules.hpp"

#include <numbers>
#include <sstream>

#include "structure/inspect.hpp"

namespace harmonium::detail {
namespace {

using Ranges = Rule::Ranges;
using Step = Record::Operation;
using RangeRule = decltype(Rule::range);
using SafetyRule = decltype(Rule::safe);

constexpr double infinite = HUGE_VAL;
constexpr Interval open_unit{Interval::tiny, Interval::below_one};
constexpr Interval open_symmetric{-Interval::below_one, Interval::below_one};

RangeRule always(Interval range) {
  return [range](const Step&, const Ranges&) { return range; };
}

/// For an increasing function whose values lie in `image`.
RangeRule rising(double (*function)(double), Interval image = {}) {
  return [=](const Step&, const Ranges& x) {
    const double low = function(x[0].low), high = function(x[0].high);
    return overlap({std::isnan(low) ? -infinite : low, std::isnan(high) ? infinite : high}, image);
  };
}

Interval like_operand(const Step& /*operation*/, const Ranges& x) { return x[0]; }
Interval of_magnitude(const Step& /*operation*/, const Ranges& x) { return magnitude(x[0]); }
Interval at_least_operand(const Step& /*operation*/, const Ranges& x) { return {x[0].low, infinite}; }
Interval of_product(const Step& /*operation*/, const Ranges& x) {
  return x[0].low > 0 ? Interval::positive() : x[0].low == 0 ? Interval::not_negative() : Interval();
}

SafetyRule within(Interval domain, size_t operand = 0) {
  return [=](const Step&, const Ranges& x) { return x[operand].inside(domain); };
}

bool off_the_origin(const Step& /*operation*/, const Ranges& x) {
  return !x[0].holds_zero() || !x[1].holds_zero();
}

class Table {
 public:
  Table() {
    add_rearrangements();
    add_smooth_functions();
    add_rough_functions();
    add_operations_along_axes();
  }

  const Rule* find(const std::string& name) const {
    const auto found = rules_.find(name);
    return found == rules_.end() ? nullptr : &found->second;
  }

 private:
  void add(const std::string& names, const Rule& rule) {
    std::istringstream words(names);
    for (std::string name; words >> name;) rules_[name] = rule;
  }

  void smooth(const std::string& names, RangeRule range, SafetyRule safe = {}, Tail tail = Tail::unknown) {
    add(names, {Form::function, Slope::smooth, std::move(range), std::move(safe), tail});
  }

  void add_rearrangements() {
    add("alias as_strided detach diagonal expand lift_fresh permute reread select slice split "
        "split_with_sizes "
        "squeeze t transpose unbind unfold unsafe_split unsafe_split_with_sizes unsqueeze view "
        "_reshape_alias "
        "_unsafe_view",
        {Form::view});
    add("clone copy fill lift_fresh_copy _to_copy", {Form::copy});
    add("block_diag cat channel_shuffle constant_pad_nd diag_embed diagonal_copy diagonal_scatter embedding "
        "flip gather im2col index index_copy index_fill index_put index_select masked_scatter masked_select "
        "pixel_shuffle pixel_unshuffle reflection_pad1d reflection_pad2d reflection_pad3d repeat "
        "replication_pad1d replication_pad2d replication_pad3d roll rot90 scatter select_scatter "
        "slice_scatter "
        "stack take tril triu upsample_nearest1d upsample_nearest2d upsample_nearest3d "
        "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
        {Form::move});
    add("index_add scatter_add", {Form::accumulate});
    add("add addcdiv addcmul div lerp mul neg pow reciprocal rsqrt rsub sqrt sub", {Form::arithmetic});
    add("masked_fill where", {Form::choice});
    add("addmm addmv addr baddbmm bmm dot mm mv vdot _sparse_addmm", {Form::product});
    add("convolution", {Form::convolution});
  }

  void add_smooth_functions() {
    const auto positive = Interval::positive();
    smooth("exp", rising(std::exp, positive), {}, Tail::exponential);
    smooth("exp2", rising(std::exp2, positive), {}, Tail::exponential);
    smooth("expm1", rising(std::expm1, {-Interval::below_one, infinite}), {}, Tail::exponential);
    smooth("log", rising(std::log), within(positive), Tail::logarithmic);
    smooth("log2", rising(std::log2), within(positive), Tail::logarithmic);
    smooth("log10", rising(std::log10), within(positive), Tail::logarithmic);
    smooth("log1p", rising(std::log1p), within({-Interval::below_one, infinite}), Tail::logarithmic);
    smooth("sin cos sinc special_bessel_j0 special_bessel_j1", always({-1, 1}));
    smooth("tan", rising(std::tan), within({-std::numbers::pi / 2 + 1e-15, std::numbers::pi / 2 - 1e-15}));
    smooth("asin", rising(std::asin), within(open_symmetric));
    smooth("acos", always({Interval::tiny, std::numbers::pi}), within(open_symmetric));
    smooth("atan", rising(std::atan));
    smooth("sinh", rising(std::sinh));
    smooth("cosh", [](const Step&, const Ranges& x) { return Interval{1, std::cosh(magnitude(x[0]).high)}; });
    smooth("tanh", rising(std::tanh, open_symmetric));
    smooth("asinh", rising(std::asinh), {}, Tail::logarithmic);
    smooth("acosh", rising(std::acosh), within({1 + 1e-15, infinite}), Tail::logarithmic);
    smooth("atanh", rising(std::atanh), within(open_symmetric));
    smooth("erfinv", {}, within(open_symmetric));
    smooth("erf", rising(std::erf, open_symmetric));
    smooth("erfc", always({Interval::tiny, 2 - 1e-15}));
    smooth("special_erfcx", always(positive));
    smooth("i0", always({1, infinite}));
    smooth("special_i1", {});
    smooth("sigmoid", rising([](double x) { return 1 / (1 + std::exp(-x)); }, open_unit));
    smooth("logit special_ndtri", {}, [](const Step& call, const Ranges& x) {
      const double edge = call.number("eps").value_or(0);
      return x[0].inside(overlap(open_unit, {edge, 1 - edge}));
    });
    smooth("log_sigmoid_forward", always({-infinite, -Interval::tiny}), {}, Tail::linear);
    smooth("special_log_ndtr", always({-infinite, -Interval::tiny}));
    // Past its threshold softplus becomes x, with a jump of exp(−threshold).
    smooth(
        "softplus",
        [=](const Step& call, const Ranges&) { return call.number("beta") > 0 ? positive : Interval(); },
        [](const Step& call, const Ranges&) { return call.number("threshold") >= 10; }, Tail::linear);
    smooth("gelu mish silu", always({-0.31, infinite}), {}, Tail::linear);
    // ELU's slope is continuous only where alpha × input scale is 1.
    const auto above_floor = [](const Step& call, const Ranges&) {
      const double floor = call.number("alpha").value_or(1) * call.number("scale").value_or(1);
      return floor > 0 ? Interval{-floor * Interval::below_one, infinite} : Interval();
    };
    smooth("celu", above_floor, {}, Tail::linear);
    smooth(
        "elu", above_floor,
        [](const Step& call, const Ranges&) {
          return call.number("alpha").value_or(1) * call.number("input_scale").value_or(1) == 1;
        },
        Tail::linear);
    smooth("lgamma digamma polygamma", {}, [=](const Step& call, const Ranges& x) {
      return x[call.name == "polygamma" ? 1 : 0].inside(positive);
    });
    smooth("special_entr", {}, within(positive));
    smooth("xlogy", {}, within(positive, 1));
    smooth("special_xlog1py", {}, within({-Interval::below_one, infinite}, 1));
    smooth(
        "logaddexp logaddexp2",
        [](const Step&, const Ranges& x) {
          const double low = std::max(x[0].low, x[1].low);
          return Interval{low == 0 ? Interval::tiny : low, std::max(x[0].high, x[1].high) + 1};
        },
        {}, Tail::linear);
    smooth(
        "hypot", [](const Step&, const Ranges& x) { return raised(raised(x[0], 2) + raised(x[1], 2), 0.5); },
        off_the_origin, Tail::linear);
    smooth("atan2", always({-std::numbers::pi, std::numbers::pi}),
           [](const Step&, const Ranges& x) { return !x[0].holds_zero() || x[1].low > 0; });
    smooth("huber_loss", always(Interval::not_negative()), {}, Tail::linear);
    smooth(
        "smooth_l1_loss", always(Interval::not_negative()),
        [](const Step& call, const Ranges&) { return call.number("beta") > 0; }, Tail::linear);
    smooth(
        "binary_cross_entropy_with_logits soft_margin_loss sigmoid_backward softplus_backward tanh_backward",
        {});
    smooth("binary_cross_entropy", {}, within(open_unit));
    smooth("power", always(positive), within(positive));  // with a tensor for its exponent
    add("bernoulli rand rand_like", {Form::fresh, Slope::flat, always({0, 1})});
  }

  void add_rough_functions() {
    const auto kinked = [&](const std::string& names, RangeRule range) {
      add(names, {Form::function, Slope::kinked, std::move(range), {}, Tail::linear});
    };
    // These are smooth after all where the operand stays on one side of the kink.
    const auto one_sided = [](const Step&, const Ranges& x) { return x[0].low >= 0 || x[0].high <= 0; };
    smooth("abs", of_magnitude, one_sided, Tail::linear);
    smooth("relu", rising([](double x) { return std::max(x, 0.0); }), one_sided, Tail::linear);
    kinked("clamp_min maximum", [](const Step&, const Ranges& x) {
      return Interval{std::max(x[0].low, x[1].low), std::max(x[0].high, x[1].high)};
    });
    kinked("clamp_max minimum", [](const Step&, const Ranges& x) {
      return Interval{std::min(x[0].low, x[1].low), std::min(x[0].high, x[1].high)};
    });
    kinked("clamp hardtanh", [](const Step& call, const Ranges&) {
      const bool plain = call.name == "clamp";
      return Interval{call.number(plain ? "min" : "min_val").value_or(-infinite),
                      call.number(plain ? "max" : "max_val").value_or(infinite)};
    });
    kinked("hardsigmoid", always({0, 1}));
    kinked(
        "copysign fmax fmin fmod frac hardshrink hardswish leaky_relu remainder rrelu_with_noise softshrink "
        "threshold _prelu_kernel",
        {});
    add("nan_to_num", {Form::function, Slope::smooth, like_operand});
    add("eq ge gt le lt ne isinf isnan isneginf isposinf signbit bitwise_and bitwise_not bitwise_or "
        "bitwise_xor "
        "logical_and logical_not logical_or logical_xor heaviside",
        {Form::function, Slope::flat, always({0, 1})});
    add("sgn sign", {Form::function, Slope::flat, always({-1, 1})});
    add("bucketize ceil floor floor_divide one_hot round rounding trunc", {Form::function, Slope::flat});
  }

  void add_operations_along_axes() {
    add("cumsum mean nansum sum trace", {Form::sum});
    for (const int axes : {1, 2, 3}) {
      const auto named = [&](std::string_view pattern) { return fmt::format(fmt::runtime(pattern), axes); };
      add(named("avg_pool{0}d _adaptive_avg_pool{0}d"), {.form = Form::sum, .last_axes = axes});
      add(named("max_pool{0}d_with_indices adaptive_max_pool{0}d max_pool{0}d mkldnn_max_pool{0}d"),
          {.form = Form::mix, .slope = Slope::kinked, .range = like_operand, .last_axes = axes});
    }
    add("upsample_linear1d", {.form = Form::sum, .last_axes = 1});
    add("upsample_bilinear2d upsample_bicubic2d col2im", {.form = Form::sum, .last_axes = 2});
    add("upsample_trilinear3d", {.form = Form::sum, .last_axes = 3});

    add("logsumexp logcumsumexp", {Form::mix, Slope::smooth, at_least_operand, {}, Tail::linear});
    add("_softmax _safe_softmax", {Form::mix, Slope::smooth, always({Interval::tiny, 1})});
    add("_log_softmax", {Form::mix, Slope::smooth, always({-infinite, 0}), {}, Tail::linear});
    add("prod cumprod", {Form::mix, Slope::smooth, of_product});
    add("glu linalg_cross var_mean", {Form::mix});
    add("var", {Form::mix, Slope::smooth, always(Interval::not_negative())});
    add("std", {Form::mix, Slope::kinked, always(Interval::not_negative()), {}, Tail::linear});
    add("std_mean", {Form::mix, Slope::kinked});
    add("norm linalg_vector_norm",
        {Form::mix, Slope::smooth,
         [](const Step&, const Ranges& x) { return Interval{magnitude(x[0]).low, infinite}; },
         [](const Step& call, const Ranges& x) {
           return !x[0].holds_zero() &&
                  std::isfinite(call.number("ord").value_or(call.number("p").value_or(2)));
         },
         Tail::linear});
    add("amax amin aminmax cummax cummin kthvalue max median min mode sort topk",
        {Form::mix, Slope::kinked, like_operand, {}, Tail::linear});
    add("all any argmax argmin count_nonzero", {Form::mix, Slope::flat, always(Interval::not_negative())});
    // Whether a matrix can become singular, and where a complex number can vanish, does not show in ranges.
    add("logdet linalg_cholesky_ex linalg_inv_ex linalg_matrix_exp linalg_solve_triangular cholesky_solve "
        "_linalg_det "
        "_linalg_eigh _linalg_slogdet _linalg_solve_ex _linalg_svd linalg_qr linalg_pinv",
        {.form = Form::mix, .slope = Slope::unsettled, .last_axes = 2});
    add("_fft_c2c _fft_c2r _fft_r2c", {Form::sum, Slope::unsettled});
    add("complex polar view_as_complex view_as_real _conj _neg_view", {Form::unknown, Slope::unsettled});
  }

  std::map<std::string, Rule> rules_;
};

bool is_true(const c10::IValue& value) { return value.isBool() && value.toBool(); }

/// The name under which the table has an operation whose arguments change its nature.
std::string variant_of(const Record& record, const Record::Operation& operation) {
  const auto& name = operation.name;
  const auto floating = [&](size_t id) { return record.values[id].tensor.is_floating_point(); };
  if (name == "div" && operation.named("rounding_mode").isString()) return "rounding";
  if (name == "pow" && !operation.number("exponent")) return "power";
  if (name == "index_put" && is_true(operation.named("accumulate"))) return "index_add";
  if (name == "scatter" && operation.named("reduce").isString()) return "scatter_reduce";
  if (name == "_to_copy" || name == "copy" || name == "view") {
    const auto from = operands_of(operation).front(), to = operation.outputs.front();
    if (floating(from) && !floating(to))
      return record.values[to].tensor.is_complex() ? "complex" : "rounding";
  }
  return name;
}

}  // namespace

const Rule& rule_for(const Record& record, const Record::Operation& operation) {
  static const Table table;
  static const Rule fresh{Form::fresh}, custom{Form::unknown, Slope::unsettled};
  static const Rule unlisted{Form::unknown, Slope::kinked}, unlisted_function{Form::function, Slope::kinked};
  const auto* listed = table.find(variant_of(record, operation));
  if (operands_of(operation).empty())
    return listed != nullptr && listed->form == Form::fresh ? *listed : fresh;
  if (listed != nullptr && listed->form != Form::fresh) return *listed;
  if (operation.name.find("::") != std::string::npos) return custom;
  const bool elementwise =
      listed != nullptr || out_of_place(operation).value_or(operation.handle).hasTag(at::Tag::pointwise);
  return elementwise ? unlisted_function : unlisted;
}

std::vector<int64_t> axes_of(const Record& record, const Record::Operation& operation) {
  const auto rank = std::ssize(record.values[operands_of(operation).front()].shape);
  const auto named = operation.named("dim");
  const int last = rule_for(record, operation).last_axes;
  std::vector<int64_t> axes;
  if (last == 0 && named.isInt()) axes = {named.toInt()};
  if (last == 0 && named.isIntList()) axes = named.toIntVector();
  if (rank == 0) return {};
  if (axes.empty()) {
    axes.resize(last == 0 ? rank : std::min<int64_t>(last, rank));
    std::iota(axes.begin(), axes.end(), rank - std::ssize(axes));
  }
  for (auto& axis : axes) axis = (axis + rank) % rank;
  std::ranges::sort(axes);
  return axes;
}

}  // namespace harmonium::detail
