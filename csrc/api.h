// What Python hands to a kernel: pointers, shapes and options. Nothing under csrc/ knows of torch.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define TK_INLINE __host__ __device__ __forceinline__
#define TK_UNROLL _Pragma("unroll")
#define TK_ROLLED _Pragma("unroll 1")
#else
#define TK_INLINE inline __attribute__((always_inline))
#define TK_UNROLL _Pragma("GCC unroll 16")
#define TK_ROLLED _Pragma("GCC unroll 1")
#endif

namespace turbkern {

using Index = std::int64_t;

enum class Dtype { float32, float64, float16, bfloat16, int64 };
enum class Padding { reflection, border, zeros };
enum class Mode { bicubic, catmull_rom, bilinear, nearest, lanczos };

// A strided tensor of up to four axes. A view with no data stands for a tensor that isn't given, or isn't wanted.
struct View {
  void* data = nullptr;
  Dtype dtype = Dtype::float32;
  Index size[4] = {1, 1, 1, 1};
  Index stride[4] = {0, 0, 0, 0};  // in elements

  TK_INLINE explicit operator bool() const { return data != nullptr; }

  template <class T>
  TK_INLINE T* at(Index i, Index j = 0, Index k = 0, Index l = 0) const {
    return static_cast<T*>(data) + (i * stride[0] + j * stride[1] + k * stride[2] + l * stride[3]);
  }
};

// Where a kernel runs.
struct Launch {
  int threads = 1;            // CPU
  int device = 0;             // GPU
  std::uintptr_t stream = 0;  // GPU
};

// Gather, scatter and all their gradients are derivatives of one sum,
//   sum over pixels p and taps t of  centre(p) * psf_p(t) * surround(p + t),   psf_p = sum_k weights_k(p) basis_k.
// Each d_ view that is given gets the derivative by that tensor added to it; d_centre and d_surround not both.
// The padding mode extends the centre and the weights with `scatter`, and the surround without.
struct ConvArgs {
  View centre, surround;  // (N, C, H, W)
  View weights;           // (N, K, h, w)
  View basis;             // (K, S, S). If not given, K is S * S, and a node's weights are its PSF.
  View d_centre, d_surround, d_weights, d_basis;
  Index spacing;
  bool scatter;
  Padding padding;
  bool per_node;  // mix a PSF at each node, rather than convolve with each basis function
};

// How the padded centre's positions along one axis lie among the nodes. All but `fraction` are int64.
struct Cells {
  View before, fraction;  // of each position: the node before it, and how far it is towards the next
  View run;               // of each position: how many from it on have that node, up to kRunRows down and 1 across
  View order;             // the starts of runs that cover the axis, sorted by their node
  View starts;            // where each node's begin in `order`, and where the last one's end
};
constexpr int kRunRows = 8;

// GPU: ConvArgs' sum, for padded planes and PSFs that are already mixed. All is contiguous. It writes d_centre or
// d_surround, or adds to d_psfs.
struct PsfArgs {
  View centre, surround;  // (N, C, H, W) and (N, C, H + S - 1, W + S - 1)
  View psfs;              // (N, S * S, h, w)
  View d_centre, d_surround;
  View d_psfs;  // (N, h + 1, w + 1, S * S)
  Cells y, x;
  int taps;
};

// With `grad`, a backward pass: it adds to d_image and writes d_flow. Without, it writes `out`.
struct WarpArgs {
  View image;      // (N or 1, C, Hi, Wi), with contiguous rows
  View flow;       // (N, 2, H, W)
  View out, grad;  // (N, C, H, W)
  View d_image, d_flow;
  View d_image_scale;  // GPU: if given, d_image holds int64 sums of the terms times this double
  Mode mode;
  Padding padding;
};

// With `grad`, a backward pass: it adds to d_plane and d_line, and writes d_coords. Without, it writes `out`.
struct FactoredArgs {
  View plane;      // (h, w, Q)
  View line;       // (T, Q)
  View coords;     // (P, 3)
  View out, grad;  // (P, Q)
  View d_plane, d_line, d_coords;
  View d_plane_scale, d_line_scale;  // GPU: as WarpArgs::d_image_scale
};

// Frames under flows that are bilinear between nodes. Rows of pixels are contiguous, and so is `out`.
struct RegistrationArgs {
  View frames;     // (N, C, H, W)
  View flow;       // (N, 2, h, w)
  View trust;      // (N, 1, H, W), or not given
  View reference;  // flow_equations: (N, 1, H, W)
  View out;        // warp_sum: (1, C + 1, H, W). flow_equations: (N, 7, h, w)
  Index spacing;
  double margin, floor;
};

struct SolveArgs {
  View curvature;   // (N, 3, h, w)
  View pull, flow;  // (N, 2, h, w)
  View stiffness;   // (N)
  View out;         // (N, 2, h, w), contiguous
  View vectors;     // GPU: scratch, (3, N, 2, h * w)
  View dots;        // GPU: scratch, (3, N, the blocks that share a frame)
  Index steps;
};

// A banded matrix: row i holds weights(i, :) from column first(i) on. `first` is int64, and never falls.
struct Band {
  View first, weights;
};

// out = rows @ image @ columns^T. Rows of pixels are contiguous.
struct ResampleArgs {
  View image;  // (N, C, H, W)
  Band rows, columns;
  View out;      // (N, C, h, w)
  View halfway;  // GPU: scratch, (N, C, h, W)
};

// These are defined once for each instruction set, and once for CUDA.
#define TK_DECLARE_KERNELS                                     \
  void warp(const WarpArgs&, const Launch&);                   \
  void factored_sample(const FactoredArgs&, const Launch&);    \
  void warp_sum(const RegistrationArgs&, const Launch&);       \
  void flow_equations(const RegistrationArgs&, const Launch&); \
  void solve_flow(const SolveArgs&, const Launch&);            \
  void resample(const ResampleArgs&, const Launch&);

#define TK_DECLARE_CPU_KERNELS(isa)                               \
  namespace isa {                                                 \
  TK_DECLARE_KERNELS                                              \
  void basis_conv(const ConvArgs&, const Launch&);                \
  void transpose_matrix(const View&, const View&, const Launch&); \
  double burn_flops(Index rounds, const Launch&);                 \
  }
TK_DECLARE_CPU_KERNELS(baseline)
TK_DECLARE_CPU_KERNELS(avx2)
TK_DECLARE_CPU_KERNELS(avx512)

namespace cuda {
TK_DECLARE_KERNELS
void psf_conv(const PsfArgs&, const Launch&);
const char* obstacle(int device);  // why the kernels can't run there, or null
}  // namespace cuda

}  // namespace turbkern
