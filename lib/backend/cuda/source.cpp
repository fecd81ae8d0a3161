#include "backend/cuda/source.hpp"

#include <c10/util/hash.h>
#include <fmt/ranges.h>

#include <bit>
#include <map>
#include <set>

#include "backend/accelerator.hpp"

namespace harmonium::detail {

const char* const cuda_prelude = R"(
template <typename T, int N>
struct Arguments {
  unsigned sizes[3], places, terms, span, lanes, padding;  // Block y takes `span` terms of each place.
  struct { T* data; long long strides[3]; } arrays[N];
};
template <typename T> __device__ inline T relu(T x) { return x < 0 ? 0 : x; }
template <typename T> __device__ inline T sigmoid(T x) { return 1 / (1 + exp(-x)); }
template <typename T> __device__ inline T softplus(T x) { return relu(x) + log1p(exp(-fabs(x))); }
template <int halves, typename T> __device__ inline T half_power(T x) {
  if constexpr (halves < 0) return half_power<-halves>(1 / x);
  else if constexpr (halves > 2) return half_power<halves - 2>(x) * x;
  else return halves == 1 ? sqrt(x) : x;
}
)";

namespace {

/// Of the operands a, b and d, and the number c.
std::string_view cuda_expression(kernels::Opcode code) {
  using enum kernels::Opcode;
  switch (code) {
      // clang-format off
    case fill: return "{c}";
    case scale: return "{c} * {a}";
    case shift: return "{a} + {c}";
    case add: return "{a} + {c} * {b}";
    case multiply: case dot: return "{a} * {b}";
    case multiply_add: return "{d} + {c} * ({a} * {b})";
    case multiply_three: return "{a} * {b} * {d}";
    case power: return "half_power<int(2 * {c})>({a})";
    case choose: return "{a} == 0 ? {d} : {b}";
    case exp: return "exp({a})";
    case log: return "log({a})";
    case log1p: return "log1p({a})";
    case tanh: return "tanh({a})";
    case sigmoid: return "sigmoid({a})";
    case softplus: return "{a} > {c} ? {a} : softplus({a})";
    case log_sigmoid: return "-softplus(-{a})";
    case silu: return "{a} * sigmoid({a})";
    case sign: return "T(({a} > 0) - ({a} < 0))";
    case abs: return "fabs({a})";
    case relu: return "relu({a})";
    case sum: break;
      // clang-format on
  }
  return "{a}";
}

std::string cuda_literal(double x) {
  return std::isfinite(x) ? fmt::format("T({:#})", x)
                          : fmt::format("T(__longlong_as_double({}LL))", std::bit_cast<int64_t>(x));
}

/// In the source, i0, i1 and i2 are the indices along the axes, xN is input N, and sN is the sum in register
/// N.
class PassPrinter {
 public:
  PassPrinter(const RegionForm& form, const RegionPass& pass) : form_(form), pass_(pass) {
    for (int axis = 0; axis < 3; ++axis) {
      if (form.axes[axis]) (pass.summed[axis] ? summed_ : kept_).push_back(axis);
    }
    std::set<int32_t> needed(pass.sums.begin(), pass.sums.end());
    needed.insert(pass.stores.begin(), pass.stores.end());
    for (size_t k = form.instructions.size(); k-- > 0;) {
      const auto& instruction = form.instructions[k];
      if (needed.erase(instruction.result) == 0) continue;
      live_.insert(k);
      for (size_t i = 0; const auto* operand : {"{a}", "{b}", "{d}"}) {
        if (cuda_expression(instruction.code).find(operand) != std::string_view::npos)
          needed.insert(instruction.operands.at(i));
        ++i;
      }
    }
    inputs_ = needed;
  }

  /// Whether each input serves a whole line of a square of places, so that tiles of it pay.
  bool is_pairwise() const {
    return kept_.size() == 2 && summed_.size() == 1 && std::ranges::none_of(inputs_, [&](int32_t input) {
             return varies(input, 0) && varies(input, 1) && varies(input, 2);
           });
  }

  std::vector<int32_t> arrays() const {
    std::vector all(inputs_.begin(), inputs_.end());
    for (const auto* results : {&pass_.sums, &pass_.stores})
      all.insert(all.end(), results->begin(), results->end());
    return all;
  }

  std::string print() {
    line("extern \"C\" __global__ void __launch_bounds__({}) {}(const Arguments<{}, {}> a) {{",
         threads_in_a_block, pass_.name, form_.single ? "float" : "double", pass_.arrays.size());
    line("using T = {};", form_.single ? "float" : "double");
    line("const unsigned thread = threadIdx.x, begin = blockIdx.y * a.span;");
    line("const unsigned end = begin + a.span < a.terms ? begin + a.span : a.terms;");
    for (const auto sum : pass_.sums) line("T s{} = 0;", sum);
    pass_.tiled ? by_tiles() : by_lanes();
    line("}}");
    return text_;
  }

 private:
  template <typename... Values>
  void line(fmt::format_string<Values...> pattern, Values&&... values) {
    const auto words = fmt::format(pattern, std::forward<Values>(values)...);
    depth_ -= words.front() == '}' ? 1 : 0;
    text_ += std::string(2 * depth_, ' ') + words + "\n";
    depth_ += words.back() == '{' ? 1 : 0;
  }

  bool varies(int32_t array, int axis) const { return form_.strides[array][axis] != StrideKind::zero; }
  bool is_in_terms(int32_t input) const {
    return std::ranges::any_of(summed_, [&](int axis) { return varies(input, axis); });
  }

  std::string argument(int32_t array) const {
    return fmt::format("a.arrays[{}]", std::ranges::find(pass_.arrays, array) - pass_.arrays.begin());
  }

  std::string entry(int32_t array) const {
    std::vector<std::string> offsets;
    for (int axis = 0; axis < 3; ++axis) {
      if (form_.strides[array][axis] == StrideKind::unit) offsets.push_back(fmt::format("1LL * i{}", axis));
      if (form_.strides[array][axis] == StrideKind::any)
        offsets.push_back(fmt::format("{}.strides[{}] * i{}", argument(array), axis, axis));
    }
    if (offsets.empty()) offsets.emplace_back("0");
    return fmt::format("{}.data[{}]", argument(array), fmt::join(offsets, " + "));
  }

  /// The indices along `axes` of the entry that is number `flat` among them.
  void unravel(std::string flat, const std::vector<int>& axes) {
    for (size_t k = axes.size(); k-- > 0;) {
      line("const unsigned i{} = {}{};", axes[k], flat, k > 0 ? fmt::format(" % a.sizes[{}]", axes[k]) : "");
      flat += fmt::format(" / a.sizes[{}]", axes[k]);
    }
  }

  /// The instructions, for one term.
  void compute() {
    std::map<int32_t, std::string> names;
    for (const auto input : inputs_) names[input] = fmt::format("x{}", input);
    for (const auto k : live_) {
      const auto& [code, c, result, operands] = form_.instructions[k];
      const auto value = fmt::format(fmt::runtime(cuda_expression(code)), fmt::arg("a", names[operands[0]]),
                                     fmt::arg("b", names[operands[1]]), fmt::arg("d", names[operands[2]]),
                                     fmt::arg("c", cuda_literal(c)));
      if (kernels::is_sum(code)) {
        line("s{} += {};", result, value);
        continue;
      }
      line("const T {} = {};", names[result] = fmt::format("t{}", k), value);
      if (std::ranges::count(pass_.stores, result) > 0) line("{} = t{};", entry(result), k);
    }
  }

  void by_lanes() {
    line("const unsigned lanes = a.lanes, places = {} / lanes;", threads_in_a_block);
    line("const unsigned lane = {};", pass_.lanes_adjoin ? "thread % lanes" : "thread / places");
    line("const unsigned place = blockIdx.x * places + {};",
         pass_.lanes_adjoin ? "thread / lanes" : "thread % places");
    line("if (place < a.places) {{");
    unravel("place", kept_);
    for (const auto input : inputs_) {
      if (!is_in_terms(input)) line("const T x{} = {};", input, entry(input));
    }
    line("for (unsigned term = begin + lane; term < end; term += lanes) {{");
    unravel("term", summed_);
    for (const auto input : inputs_) {
      if (is_in_terms(input)) line("const T x{} = {};", input, entry(input));
    }
    compute();
    line("}}");
    line("}}");
    if (pass_.sums.empty()) return;

    for (const auto sum : pass_.sums) {
      line("__shared__ T part{}[{}];", sum, threads_in_a_block);
      line("part{0}[thread] = s{0};", sum);
    }
    line("for (unsigned half = lanes / 2; half > 0; half /= 2) {{");
    line("__syncthreads();");
    for (const auto sum : pass_.sums) {
      line("if (lane < half) part{0}[thread] += part{0}[thread + half{1}];", sum,
           pass_.lanes_adjoin ? "" : " * places");
    }
    line("}}");
    for (const auto sum : pass_.sums) {
      line("if (lane == 0 && place < a.places) {}.data[blockIdx.y * a.places + place] = part{}[thread];",
           argument(sum), sum);
    }
  }

  void by_tiles() {
    constexpr size_t most_tiles = 10;  // 43 KB in float64, of the 48 that every GPU has for a block.
    const int down = kept_[0], across = kept_[1], deep = summed_[0];
    std::map<int32_t, int> tiles;  // For each input that has one, its axis beside the summed one.
    for (const auto input : inputs_) {
      if (is_in_terms(input) && varies(input, down) != varies(input, across) && tiles.size() < most_tiles)
        tiles[input] = varies(input, down) ? down : across;
    }
    line("const unsigned squares = (a.sizes[{0}] + {1} - 1) / {1};", across, tile_side);
    line("const unsigned first{0} = blockIdx.x / squares * {1}, own{0} = thread / {1};", down, tile_side);
    line("const unsigned first{0} = blockIdx.x % squares * {1}, own{0} = thread % {1};", across, tile_side);
    line("const unsigned i{0} = first{0} + own{0}, i{1} = first{1} + own{1};", down, across);
    line("const bool inside = i{0} < a.sizes[{0}] && i{1} < a.sizes[{1}];", down, across);
    for (const auto input : inputs_) {
      if (!is_in_terms(input)) line("const T x{} = inside ? {} : 0;", input, entry(input));
      // The spare column puts the entries of a column in different banks.
      if (tiles.contains(input)) line("__shared__ T tile{}[{}][{}];", input, tile_depth, tile_side + 1);
    }
    line("for (unsigned first = begin; first < end; first += {}) {{", tile_depth);
    for (const auto& [input, side] : tiles) {
      // Neighbouring threads read neighbouring entries.
      const bool along_terms = form_.strides[input][deep] == StrideKind::unit;
      line("for (unsigned n = thread; n < {}; n += {}) {{", tile_depth * tile_side, threads_in_a_block);
      line("const unsigned {} = n % {}, {} = n / {};", along_terms ? "k" : "m",
           along_terms ? tile_depth : tile_side, along_terms ? "m" : "k",
           along_terms ? tile_depth : tile_side);
      line("const unsigned i{0} = first + k, i{1} = first{1} + m;", deep, side);
      line("if (i{0} < end && i{1} < a.sizes[{1}]) tile{2}[k][m] = {3};", deep, side, input, entry(input));
      line("}}");
    }
    line("__syncthreads();");
    line("const unsigned count = !inside ? 0 : end - first < {0} ? end - first : {0};", tile_depth);
    line("for (unsigned k = 0; k < count; ++k) {{");
    line("const unsigned i{} = first + k;", deep);
    for (const auto input : inputs_) {
      if (tiles.contains(input)) line("const T x{0} = tile{0}[k][own{1}];", input, tiles.at(input));
      if (!tiles.contains(input) && is_in_terms(input)) line("const T x{} = {};", input, entry(input));
    }
    compute();
    line("}}");
    line("__syncthreads();");
    line("}}");
    for (const auto sum : pass_.sums) {
      line("if (inside) {0}.data[blockIdx.y * a.places + i{1} * a.sizes[{2}] + i{2}] = s{3};", argument(sum),
           down, across, sum);
    }
  }

  const RegionForm& form_;
  const RegionPass& pass_;
  std::vector<int> kept_;
  std::vector<int> summed_;
  std::set<size_t> live_;     // The instructions that the pass needs,
  std::set<int32_t> inputs_;  // and the inputs that those read.
  std::string text_;
  size_t depth_ = 0;
};

std::vector<RegionPass> passes_of(const RegionForm& form) {
  std::vector<RegionPass> passes;
  // Each sum takes 2 KB of shared memory, and each array takes registers and 32 bytes of the argument's 4 KB.
  constexpr size_t most_sums = 16, most_arrays = 32;
  const auto join = [&](int32_t result, const std::optional<AxisSet>& summed) {
    for (size_t i = 0;; ++i) {
      const bool is_new = i == passes.size();
      if (is_new) passes.push_back({"", summed.value_or(AxisSet())});
      if (summed ? passes[i].summed != *summed : passes[i].tiled) continue;
      auto pass = passes[i];
      (summed ? pass.sums : pass.stores).push_back(result);
      const PassPrinter printer(form, pass);
      pass.arrays = printer.arrays();
      pass.tiled = pass.stores.empty() && printer.is_pairwise();
      pass.lanes_adjoin = pass.summed[form.axes[2] ? 2 : form.axes[1] ? 1 : 0];
      if (!is_new && (pass.sums.size() > most_sums || pass.arrays.size() > most_arrays)) continue;
      passes[i] = pass;
      return;
    }
  };
  for (const auto& [code, c, result, operands] : form.instructions) {
    if (!kernels::is_sum(code)) continue;
    AxisSet summed{};
    for (size_t axis = 0; axis < 3; ++axis)
      summed[axis] = form.axes[axis] && form.strides[result][axis] == StrideKind::zero;
    join(result, summed);
  }
  for (const auto& [code, c, result, operands] : form.instructions) {
    if (!kernels::is_sum(code) && result < std::ssize(form.strides)) join(result, std::nullopt);
  }
  return passes;
}

}  // namespace

RegionSource print_region(const RegionForm& form) {
  RegionSource source{"", passes_of(form)};
  const auto print = [&] {
    std::string text;
    for (const auto& pass : source.passes) text += PassPrinter(form, pass).print();
    return text;
  };
  const auto hash = c10::sha1(print()).str().substr(0, 12);
  for (size_t i = 0; auto& pass : source.passes)
    pass.name = fmt::format("{}_{}_{}", pass.tiled ? "pairwise" : "region", hash, i++);
  source.text = print();
  return source;
}

}  // namespace harmonium::detail
