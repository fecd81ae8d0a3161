#pragma once

#include <array>
#include <cstdint>
#include <optional>

// S[b,d] = Σₖ softplus(u[b,k] + s[b,d]·W[d,k]) − softplus(u[b,k]) and its gradient, for signs s of ±1.
// Each function does the tasks in [begin, end), which share no output, so results do not depend on how the
// tasks are split among threads. T is float or double, and all arrays are contiguous.
namespace harmonium::kernels {

template <typename T>
struct FlipProblem {
  int64_t rows;
  int64_t visible;
  int64_t hidden;
  const T* u;                  // [rows, hidden]
  const T* W;                  // [visible, hidden]
  const T* signs;              // [rows, visible]
  bool in_logarithms = false;  // Even for weights that are small enough to exponentiate.
};

constexpr int64_t tile_rows = 112;    // that a pass keeps in cache at a time
constexpr int64_t forward_block = 4;  // visible units in one forward task

/// ∂loss/∂S of two neighbouring visible units in one row, scaled.
template <typename T>
struct FlipSeed {
  std::array<T, 2> upstream;
  int32_t row;  // within its tile
};

/// A tile's rows, sorted by the two units' signs into the classes ++, −+, +− and −−.
template <typename T>
struct FlipSeeds {
  std::array<uint8_t, 5> starts;
  std::array<FlipSeed<T>, tile_rows> seeds;
};

template <typename T>
int64_t unit_pairs(const FlipProblem<T>& problem) {
  return (problem.visible + 1) / 2;
}

/// The backward task's hidden units; also a multiple of every vector's length.
template <typename T>
constexpr int64_t backward_block = 128 / sizeof(T);

template <typename T>
int64_t forward_tasks(const FlipProblem<T>& problem) {
  return (problem.visible + forward_block - 1) / forward_block;
}

template <typename T>
int64_t backward_tasks(const FlipProblem<T>& problem) {
  return (problem.hidden + backward_block<T> - 1) / backward_block<T>;
}

template <typename T>
int64_t probability_row_size(const FlipProblem<T>& problem) {
  return 2 * backward_tasks(problem) * backward_block<T>;
}

/// Fills rows of `table` with sigmoid(u) and sigmoid(−u).
template <typename T>
void flip_probabilities(const FlipProblem<T>& problem, int64_t begin, int64_t end, T* table);

template <typename T>
void flip_forward(const FlipProblem<T>& problem, const T* table, int64_t begin, int64_t end, T* sums);

/// Fills `seeds`, [tiles of rows, pairs of units], for a range of pairs. `largest` is the largest |upstream|.
template <typename T>
void flip_seeds(const FlipProblem<T>& problem, const T* upstream, T largest, int64_t begin, int64_t end,
                FlipSeeds<T>* seeds);

/// g = ∂loss/∂S, in the forms that the backward pass reads.
template <typename T>
struct FlipUpstream {
  const FlipSeeds<T>* seeds;
  T largest;
  const T* row_sums;  // [rows]
};

/// With σ = sigmoid(u + sW): by_u = Σ_d g (σ − sigmoid(u)) and by_W = Σ_b g s σ. Given `low`, u is taken to
/// hold xW, where x is `low` under a positive sign and `low` + 1 under a negative one. by_W then gains
/// x′by_u, while its tile is still in the cache.
template <typename T>
void flip_backward(const FlipProblem<T>& problem, const FlipUpstream<T>& upstream, std::optional<T> low,
                   int64_t begin, int64_t end, T* by_u, T* by_W);

}  // namespace harmonium::kernels
