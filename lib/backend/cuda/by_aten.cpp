#include "backend/cuda/launch.hpp"
#include "util/device.hpp"

namespace harmonium::detail {
namespace {

Tensor aten_value(const kernels::Instruction& instruction, const std::vector<Tensor>& registers,
                  const torch::TensorOptions& options) {
  using enum kernels::Opcode;
  const auto &a = registers[instruction.operands[0]], &b = registers[instruction.operands[1]],
             &d = registers[instruction.operands[2]];
  const double c = instruction.c;
  switch (instruction.code) {
      // clang-format off
    case fill: return at::full({1, 1, 1}, c, options.dtype(torch::kDouble)).to(options);
    case scale: return a * c;
    case shift: return a + c;
    case add: return c == 1 ? a + b : a + b * c;
    case multiply: case dot: return a * b;
    case multiply_add: return d + a * b * c;
    case multiply_three: return a * b * d;
    case power: return a.pow(c);
    case choose: return at::where(a == 0, d, b);
    case exp: return a.exp();
    case log: return a.log();
    case log1p: return a.log1p();
    case tanh: return a.tanh();
    case sigmoid: return a.sigmoid();
    case softplus: return at::where(a > c, a, -at::log_sigmoid(-a));
    case log_sigmoid: return at::log_sigmoid(a);
    case silu: return at::silu(a);
    case sign: return a.sign();
    case abs: return a.abs();
    case relu: return a.relu();
    case sum: break;
      // clang-format on
  }
  return a;
}

}  // namespace

void run_by_aten(const RegionForm& form, const Sizes& sizes, const std::vector<Tensor>& arrays) {
  const auto longest = std::ranges::max_element(sizes) - sizes.begin();
  const auto room = numbers_in_a_chunk(arrays.front().device()) / 4;
  const auto chunk = chunk_size(sizes[longest], room / (c10::multiply_integers(sizes) / sizes[longest]));
  for (int64_t first = 0; first < sizes[longest]; first += chunk) {
    auto extent = sizes;
    extent[longest] = std::min(chunk, sizes[longest] - first);
    const auto part_of = [&](const Tensor& x) {
      return x.size(longest) == 1 ? x : x.narrow(longest, first, extent[longest]);
    };
    std::vector<Tensor> registers(arrays.size() + form.instructions.size());
    std::transform(arrays.begin(), arrays.begin() + form.inputs, registers.begin(), part_of);
    for (const auto& instruction : form.instructions) {
      const auto value = registers[instruction.result] =
          aten_value(instruction, registers, arrays.front().options());
      if (instruction.result >= std::ssize(arrays)) continue;
      const auto& whole = arrays[instruction.result];
      const auto result = part_of(whole), total = kernels::is_sum(instruction.code)
                                                      ? value.expand(extent).sum_to_size(result.sizes())
                                                      : value;
      first > 0 && whole.size(longest) == 1 ? result.add_(total) : result.copy_(total);
    }
  }
}

}  // namespace harmonium::detail
