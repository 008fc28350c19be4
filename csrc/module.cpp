// turbkern._C: one submodule of kernels for each instruction set, and one for CUDA.
#include <pybind11/pybind11.h>

#include <stdexcept>

#include "api.h"

namespace py = pybind11;
using namespace py::literals;
using namespace turbkern;

// None, or (address, dtype, shape, strides).
template <>
struct py::detail::type_caster<View> {
  PYBIND11_TYPE_CASTER(View, const_name("View"));

  bool load(handle source, bool) {
    if (source.is_none()) return true;
    const auto fields = source.cast<tuple>();
    const auto shape = fields[2].cast<tuple>(), strides = fields[3].cast<tuple>();
    if (shape.size() > 4) return false;
    value.data = reinterpret_cast<void*>(fields[0].cast<std::uintptr_t>());
    value.dtype = Dtype(fields[1].cast<int>());
    for (size_t i = 0; i < shape.size(); ++i) {
      value.size[i] = shape[i].cast<Index>();
      value.stride[i] = strides[i].cast<Index>();
    }
    return true;
  }
};

namespace {

using Unlocked = py::call_guard<py::gil_scoped_release>;
template <class Args>
using Entry = void (*)(const Args&, const Launch&);

void bind_sampling(py::module_ kernels, Entry<WarpArgs> warp, Entry<FactoredArgs> factored_sample) {
  const auto none = py::none();
  kernels.def(
      "warp",
      [=](Launch launch, int mode, int padding, View image, View flow, View out, View grad, View d_image, View d_flow,
          View d_image_scale) {
        warp({image, flow, out, grad, d_image, d_flow, d_image_scale, Mode(mode), Padding(padding)}, launch);
      },
      "launch"_a, "mode"_a, "padding"_a, "image"_a, "flow"_a, "out"_a = none, "grad"_a = none, "d_image"_a = none,
      "d_flow"_a = none, "d_image_scale"_a = none, Unlocked());
  kernels.def(
      "factored_sample",
      [=](Launch launch, View plane, View line, View coords, View out, View grad, View d_plane, View d_line,
          View d_coords, View d_plane_scale, View d_line_scale) {
        factored_sample({plane, line, coords, out, grad, d_plane, d_line, d_coords, d_plane_scale, d_line_scale},
                        launch);
      },
      "launch"_a, "plane"_a, "line"_a, "coords"_a, "out"_a = none, "grad"_a = none, "d_plane"_a = none,
      "d_line"_a = none, "d_coords"_a = none, "d_plane_scale"_a = none, "d_line_scale"_a = none, Unlocked());
}

void bind_registration(py::module_ kernels, Entry<RegistrationArgs> warp_sum, Entry<RegistrationArgs> flow_equations,
                       Entry<SolveArgs> solve_flow, Entry<ResampleArgs> resample) {
  const auto none = py::none();
  for (const auto& [name, entry] : {std::pair{"warp_sum", warp_sum}, std::pair{"flow_equations", flow_equations}}) {
    kernels.def(
        name,
        [run = entry](Launch launch, Index spacing, double margin, double floor, View frames, View flow, View trust,
                      View out,
                      View reference) { run({frames, flow, trust, reference, out, spacing, margin, floor}, launch); },
        "launch"_a, "spacing"_a, "margin"_a, "floor"_a, "frames"_a, "flow"_a, "trust"_a, "out"_a, "reference"_a = none,
        Unlocked());
  }
  kernels.def(
      "solve_flow",
      [=](Launch launch, Index steps, View curvature, View pull, View flow, View stiffness, View out, View vectors,
          View dots) { solve_flow({curvature, pull, flow, stiffness, out, vectors, dots, steps}, launch); },
      "launch"_a, "steps"_a, "curvature"_a, "pull"_a, "flow"_a, "stiffness"_a, "out"_a, "vectors"_a = none,
      "dots"_a = none, Unlocked());
  kernels.def(
      "resample",
      [=](Launch launch, View image, View first_row, View row_weights, View first_column, View column_weights, View out,
          View halfway) {
        resample({image, {first_row, row_weights}, {first_column, column_weights}, out, halfway}, launch);
      },
      "launch"_a, "image"_a, "first_row"_a, "row_weights"_a, "first_column"_a, "column_weights"_a, "out"_a, "halfway"_a,
      Unlocked());
}

void bind_cpu(py::module_ kernels, Entry<ConvArgs> basis_conv,
              void (*transpose_matrix)(const View&, const View&, const Launch&),
              double (*burn_flops)(Index, const Launch&)) {
  kernels.def(
      "basis_conv",
      [=](Launch launch, Index spacing, bool scatter, int padding, bool per_node, View centre, View surround,
          View weights, View basis, View d_centre, View d_surround, View d_weights, View d_basis) {
        basis_conv({centre, surround, weights, basis, d_centre, d_surround, d_weights, d_basis, spacing, scatter,
                    Padding(padding), per_node},
                   launch);
      },
      "launch"_a, "spacing"_a, "scatter"_a, "padding"_a, "per_node"_a, "centre"_a, "surround"_a, "weights"_a, "basis"_a,
      "d_centre"_a, "d_surround"_a, "d_weights"_a, "d_basis"_a, Unlocked());
  kernels.def(
      "transpose_matrix", [=](Launch launch, View source, View target) { transpose_matrix(source, target, launch); },
      "launch"_a, "source"_a, "target"_a, Unlocked());
  kernels.def("burn_flops", burn_flops, Unlocked());
}

}  // namespace

#define BIND_SHARED(kernels, space)                            \
  bind_sampling(kernels, space::warp, space::factored_sample); \
  bind_registration(kernels, space::warp_sum, space::flow_equations, space::solve_flow, space::resample)

#define BIND_CPU(isa, supported)                                                \
  m.def_submodule(#isa).attr("supported") = supported;                          \
  if (supported) {                                                              \
    const py::module_ kernels = m.attr(#isa);                                   \
    BIND_SHARED(kernels, isa);                                                  \
    bind_cpu(kernels, isa::basis_conv, isa::transpose_matrix, isa::burn_flops); \
  }

PYBIND11_MODULE(_C, m) {
  py::class_<Launch>(m, "Launch", py::module_local()).def(py::init([](int threads, int device, std::uintptr_t stream) {
    return Launch{threads, device, stream};
  }));
  m.attr("compiler") = TK_COMPILER;
  m.attr("sources") = TK_SOURCES;
  m.attr("threading") = TK_THREADING;
  BIND_CPU(baseline, true);
#ifdef TK_X86
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  BIND_CPU(avx2, has_avx2);
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  BIND_CPU(avx512, has_avx512);
#endif
#ifdef TK_CUDA_DEVICE
  py::module_ kernels = m.def_submodule("cuda");
  BIND_SHARED(kernels, cuda);
  const auto none = py::none();
  kernels.def(
      "psf_conv",
      [](Launch launch, int taps, View before_y, View fraction_y, View run_y, View order_y, View starts_y,
         View before_x, View fraction_x, View run_x, View order_x, View starts_x, View centre, View surround, View psfs,
         View d_centre, View d_surround, View d_psfs) {
        const Cells y{before_y, fraction_y, run_y, order_y, starts_y},
            x{before_x, fraction_x, run_x, order_x, starts_x};
        cuda::psf_conv({centre, surround, psfs, d_centre, d_surround, d_psfs, y, x, taps}, launch);
      },
      "launch"_a, "taps"_a, "before_y"_a, "fraction_y"_a, "run_y"_a, "order_y"_a, "starts_y"_a, "before_x"_a,
      "fraction_x"_a, "run_x"_a, "order_x"_a, "starts_x"_a, "centre"_a, "surround"_a, "psfs"_a = none,
      "d_centre"_a = none, "d_surround"_a = none, "d_psfs"_a = none, Unlocked());
  kernels.attr("run_rows") = kRunRows;
  kernels.def("obstacle", cuda::obstacle);
  kernels.attr("device_type") = TK_CUDA_DEVICE;
#endif
}
