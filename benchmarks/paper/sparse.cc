// A matrix product that skips the zeros of its left factor, as an XLA custom call.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace {

// The right factor is taken in tiles of this many rows, so that a tile fits in the L1 cache.
constexpr int64_t kTileRows = 128;

typedef float Vector __attribute__((vector_size(32)));

template <typename Lane>
struct __attribute__((packed, may_alias)) Unaligned {
  Lane value;
};

struct Entry {
  int32_t column;
  float value;
};

// The nonzero entries in the first `columns` columns of a matrix, row by row.
struct SparseRows {
  int64_t rows, columns;
  std::vector<Entry> entries;
  std::vector<int64_t> starts;

  void Read(const float* matrix, int64_t stride) {
    if (entries.size() < size_t(rows * columns)) entries.resize(rows * columns);
    starts.assign(1, 0);
    int64_t count = 0;
    for (int64_t row = 0; row < rows; ++row, matrix += stride) {
      for (int32_t column = 0; column < columns; ++column) {
        entries[count] = {column, matrix[column]};
        count += matrix[column] != 0;  // No branch: the zeros are unpredictable.
      }
      starts.push_back(count);
    }
  }
};

// The CPU does not foresee reads that jump from row to row.
template <int64_t kFloats>
void Prefetch(const float* start) {
  for (int64_t i = 0; i < kFloats; i += 16) __builtin_prefetch(start + i);
}

// Writes, or adds, `left` times `right` from `column` on, in strips whose sums fit in registers.
// Returns the first column that is left over.
template <typename Lane, int kLanes>
int64_t FillStrips(const SparseRows& left, const float* right, float* out, int64_t width,
                   int64_t column, bool add) {
  constexpr int64_t kStrip = kLanes * sizeof(Lane) / sizeof(float);
  Lane tile[kTileRows][kLanes];
  for (; column + kStrip <= width; column += kStrip) {
    for (int64_t k = 0; k < left.columns; ++k) {
      Prefetch<kStrip>(right + k * width + column + kStrip);
      auto* source = reinterpret_cast<const Unaligned<Lane>*>(right + k * width + column);
      for (int lane = 0; lane < kLanes; ++lane) tile[k][lane] = source[lane].value;
    }
    for (int64_t row = 0; row < left.rows; ++row) {
      auto* target = reinterpret_cast<Unaligned<Lane>*>(out + row * width + column);
      Prefetch<kStrip>(out + (row + 2) * width + column);
      Lane sums[kLanes];
      for (int lane = 0; lane < kLanes; ++lane) sums[lane] = add ? target[lane].value : Lane{};
      for (int64_t i = left.starts[row]; i < left.starts[row + 1]; ++i) {
        const Entry entry = left.entries[i];
        for (int lane = 0; lane < kLanes; ++lane) {
          sums[lane] += entry.value * tile[entry.column][lane];
        }
      }
      for (int lane = 0; lane < kLanes; ++lane) target[lane].value = sums[lane];
    }
  }
  return column;
}

void Product(const float* a, const float* b, float* out, int64_t rows, int64_t inner,
             int64_t width) {
  thread_local SparseRows left;
  left.rows = rows;
  for (int64_t first = 0; first < inner; first += kTileRows) {
    left.columns = std::min(kTileRows, inner - first);
    left.Read(a + first, inner);
    const float* right = b + first * width;
    int64_t column = FillStrips<Vector, 6>(left, right, out, width, 0, first > 0);
    column = FillStrips<Vector, 2>(left, right, out, width, column, first > 0);
    FillStrips<float, 1>(left, right, out, width, column, first > 0);
  }
}

using Matrix = ffi::BufferR2<ffi::F32>;

ffi::Error Multiply(Matrix a, Matrix b, ffi::Result<Matrix> out) {
  Product(a.typed_data(), b.typed_data(), out->typed_data(), a.dimensions()[0], b.dimensions()[0],
          b.dimensions()[1]);
  return ffi::Error::Success();
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(Kernel, Multiply,
                              ffi::Ffi::Bind().Arg<Matrix>().Arg<Matrix>().Ret<Matrix>());
