#include "kernels/region.hpp"

#include <algorithm>
#include <vector>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/region.cpp"
#include <hwy/foreach_target.h>

#include "kernels/functions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t tile_size = 640;

/// Some columns of one line, or some whole lines. A register holds them with no gaps.
struct Tile {
  int64_t line, lines, column, columns;
};

/// Calls `body(entries of the array, offset in a register)` for each of the tile's lines.
template <typename T, typename Body>
HWY_INLINE void for_lines(const Strided<T>& array, int64_t height, const Tile& tile, const Body& body) {
  T* const first = array.data + tile.column * array.strides[2];
  for (int64_t i = 0, row = tile.line / height, h = tile.line % height; i < tile.lines; ++i) {
    body(first + row * array.strides[0] + h * array.strides[1], i * tile.columns);
    if (++h == height) h = 0, ++row;
  }
}

/// `to` has room for one vector more than the tile.
template <typename T>
void load_tile(const Strided<T>& array, int64_t height, const Tile& tile, T* to) {
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const auto step = array.strides[2], count = tile.columns;
  if (array.strides == std::array<int64_t, 3>{})
    return void(std::fill_n(to, tile.lines * count, *array.data));
  for_lines(array, height, tile, [&](const T* from, int64_t at) HWY_ATTR {
    for (int64_t k = 0; step == 0 && k < count; k += lanes) hn::StoreU(hn::Set(tag, *from), tag, to + at + k);
    for (int64_t k = 0; step == 1 && k < count; k += lanes)
      hn::StoreU(load_padded(from, k, count), tag, to + at + k);
    for (int64_t k = 0; step > 1 && k < count; ++k) to[at + k] = from[k * step];
  });
}

template <typename T, typename Function, typename... Operands>
HWY_INLINE void map_tile(int64_t count, T* out, const Function& function, const Operands*... in) {
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  int64_t k = 0;
#pragma GCC unroll 4
  for (; k + lanes <= count; k += lanes) hn::StoreU(function(hn::LoadU(tag, in + k)...), tag, out + k);
  const auto left = static_cast<size_t>(count - k);
  if (left > 0) hn::StoreN(function(hn::LoadN(tag, in + k, left)...), tag, out + k, left);
}

/// Adds the product of one or two registers.
template <typename T, typename... Factors>
void add_tile(const Strided<T>& array, int64_t height, const Tile& tile, const Factors*... from) {
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const auto count = tile.columns;
  if (array.strides == std::array<int64_t, 3>{} && tile.lines > 1)
    return add_tile(array, height, {0, 1, 0, tile.lines * count}, from...);
  if (count == 1) return for_lines(array, height, tile, [&](T* to, int64_t at) { *to += (from[at] * ...); });
  const auto plus = [](Vector<T> total, Vector<T> x, auto... y) HWY_ATTR {
    if constexpr (sizeof...(y) == 0) {
      return hn::Add(total, x);
    } else {
      return hn::MulAdd(x, y..., total);
    }
  };
  for_lines(array, height, tile, [&](T* to, int64_t at) HWY_ATTR {
    if (array.strides[2] != 0) return map_tile(count, to, plus, to, (from + at)...);
    // Several totals, since each addition waits for the one before.
    auto a = hn::Zero(tag), b = a, c = a, d = a;
    int64_t k = 0;
    for (; k + 4 * lanes <= count; k += 4 * lanes) {
      a = plus(a, hn::LoadU(tag, from + at + k)...);
      b = plus(b, hn::LoadU(tag, from + at + k + lanes)...);
      c = plus(c, hn::LoadU(tag, from + at + k + 2 * lanes)...);
      d = plus(d, hn::LoadU(tag, from + at + k + 3 * lanes)...);
    }
    for (; k < count; k += lanes) a = plus(a, load_padded(from + at, k, count)...);
    *to += hn::ReduceSum(tag, hn::Add(hn::Add(a, b), hn::Add(c, d)));
  });
}

template <typename T>
void execute(const Instruction& instruction, T* const* registers, int64_t count) {
  using V = Vector<T>;
  using F = Functions<T>;
  T* out = registers[instruction.result];
  const T *a = registers[instruction.operands[0]], *b = registers[instruction.operands[1]],
          *d = registers[instruction.operands[2]];
  const V c = F::all(instruction.c);
  const auto unary = [&](const auto& function) HWY_ATTR { map_tile(count, out, function, a); };
  switch (instruction.code) {
      // clang-format off
    case Opcode::fill: return map_tile(count, out, [&]() HWY_ATTR { return c; });
    case Opcode::scale: return unary([&](V x) HWY_ATTR { return hn::Mul(x, c); });
    case Opcode::shift: return unary([&](V x) HWY_ATTR { return hn::Add(x, c); });
    case Opcode::add: return map_tile(count, out, [&](V x, V y) HWY_ATTR { return hn::MulAdd(c, y, x); }, a, b);
    case Opcode::multiply: return map_tile(count, out, [](V x, V y) HWY_ATTR { return hn::Mul(x, y); }, a, b);
    case Opcode::multiply_add:
      return map_tile(count, out, [&](V x, V y, V z) HWY_ATTR { return hn::MulAdd(hn::Mul(x, y), c, z); }, a, b, d);
    case Opcode::multiply_three:
      return map_tile(count, out, [](V x, V y, V z) HWY_ATTR { return hn::Mul(hn::Mul(x, y), z); }, a, b, d);
    case Opcode::power:
      if (instruction.c == -1) return unary([](V x) HWY_ATTR { return hn::Div(F::all(1), x); });
      if (instruction.c == 2) return unary([](V x) HWY_ATTR { return hn::Mul(x, x); });
      return unary([halves = static_cast<int>(2 * instruction.c)](V x) HWY_ATTR { return F::power(x, halves); });
    case Opcode::choose:
      return map_tile(count, out, [](V x, V y, V z) HWY_ATTR { return hn::IfThenElse(hn::Eq(x, F::all(0)), z, y); },
                      a, b, d);
    case Opcode::exp: return unary([](V x) HWY_ATTR { return F::exp(x); });
    case Opcode::log: return unary([](V x) HWY_ATTR { return F::log(x); });
    case Opcode::log1p: return unary([](V x) HWY_ATTR { return F::log1p(x); });
    case Opcode::tanh: return unary([](V x) HWY_ATTR { return F::tanh(x); });
    case Opcode::sigmoid: return unary([](V x) HWY_ATTR { return F::sigmoid(x); });
    case Opcode::softplus: return unary([&](V x) HWY_ATTR { return hn::IfThenElse(hn::Gt(x, c), x, F::softplus(x)); });
    case Opcode::log_sigmoid: return unary([](V x) HWY_ATTR { return hn::Neg(F::softplus(hn::Neg(x))); });
    case Opcode::silu: return unary([](V x) HWY_ATTR { return hn::Mul(x, F::sigmoid(x)); });
    case Opcode::sign: return unary([](V x) HWY_ATTR { return F::sign(x); });
    case Opcode::abs: return unary([](V x) HWY_ATTR { return hn::Abs(x); });
    case Opcode::relu: return unary([](V x) HWY_ATTR { return F::relu(x); });
    case Opcode::sum:
    case Opcode::dot: break;
      // clang-format on
  }
}

template <typename T>
void interpret(const Region<T>& region, int64_t begin, int64_t end) {
  constexpr int64_t padding = 64 / sizeof(T), register_size = tile_size + padding;
  const auto [rows, height, width] = region.sizes;
  thread_local hwy::AlignedVector<T> scratch;
  scratch.resize(std::max<size_t>(scratch.size(), region.registers * register_size));
  thread_local std::vector<T*> kept_registers;
  kept_registers.resize(region.registers);
  T** const registers = kept_registers.data();
  for (int32_t i = 0; i < region.registers; ++i) registers[i] = scratch.data() + i * register_size;

  const int64_t pieces = (width + tile_size - 1) / tile_size, lines = std::max<int64_t>(1, tile_size / width);
  const int64_t columns = ((width + pieces - 1) / pieces + padding - 1) / padding * padding;
  // Where a row fills a tile, no tile crosses into the next row.
  const bool within_rows = height >= lines;
  for (int64_t line = begin, count = 0; line < end; line += count) {
    const auto row = line / height, h = line % height;
    count = std::min({lines, end - line, within_rows ? height - h : lines});
    for (int64_t column = 0; column < width; column += columns) {
      const Tile tile{line, count, column, std::min(columns, width - column)};
      for (int32_t i = 0; i < std::ssize(region.arrays); ++i) {
        const auto& [data, steps] = region.arrays[i];
        const bool lines_adjoin =
            (height == 1 || steps[1] == width) && (rows == 1 || within_rows || steps[0] == height * width);
        // The first tile of a row is as full as any later one.
        const bool still_there = line > begin && pieces == 1 && steps[1] == 0 &&
                                 (within_rows && height > 1 ? h > 0 : steps[0] == 0);
        if ((width == 1 || steps[2] == 1) && (lines == 1 || lines_adjoin)) {
          registers[i] = data + row * steps[0] + h * steps[1] + column;
        } else if (i < region.inputs && !still_there) {
          load_tile(region.arrays[i], height, tile, registers[i]);
        }
      }
      for (const auto& instruction : region.instructions) {
        const T *a = registers[instruction.operands[0]], *b = registers[instruction.operands[1]];
        if (instruction.code == Opcode::sum) {
          add_tile(region.arrays[instruction.result], height, tile, a);
        } else if (instruction.code == Opcode::dot) {
          add_tile(region.arrays[instruction.result], height, tile, a, b);
        } else {
          execute(instruction, registers, tile.lines * tile.columns);
        }
      }
    }
  }
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

template <typename T>
void run_region(const Region<T>& region, int64_t begin, int64_t end) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(interpret<T>)(region, begin, end);
}

template void run_region(const Region<float>&, int64_t, int64_t);
template void run_region(const Region<double>&, int64_t, int64_t);

}  // namespace harmonium::kernels
#endif
