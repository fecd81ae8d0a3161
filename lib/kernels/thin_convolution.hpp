#pragma once

#include <cstdint>

// The convolution of pictures that have few channels, where general libraries leave most of each vector idle.
// These are the three derivatives of S = Σ x[n, sources[p, t]]·W[k, t]·y[n, p, k]. Each does the pictures in
// [begin, end). T is float or double, and all arrays are contiguous.
namespace harmonium::kernels {

struct ThinShape {
  int64_t columns;  // of a picture
  int64_t places;
  int64_t taps;
  int64_t filters;
  const int32_t* sources;  // [places, taps]; `columns` for a tap that falls on padding
};

template <typename T>
void thin_responses(const ThinShape& shape, const T* x, const T* W, int64_t begin, int64_t end, T* y);

template <typename T>
void thin_pictures(const ThinShape& shape, const T* W, const T* y, int64_t begin, int64_t end, T* x);

/// Fills `W`, [pictures, filters, taps], with each picture's part.
template <typename T>
void thin_weights(const ThinShape& shape, const T* x, const T* y, int64_t begin, int64_t end, T* W);

}  // namespace harmonium::kernels
