cmake_minimum_required(VERSION 3.24)
project(turbkern LANGUAGES CXX)

set(TURBKERN_CUDA AUTO CACHE STRING "AUTO, ON, OFF, or HOST to emulate the CUDA kernels on the CPU for tests.")
set(TURBKERN_OPENMP AUTO CACHE STRING "AUTO, ON or OFF. Without OpenMP, each call starts its own threads.")
set(TURBKERN_AVX ON CACHE BOOL "On x86-64, also compile the kernels for AVX2 and AVX-512.")
set(TURBKERN_SANITIZE OFF CACHE BOOL "Build with AddressSanitizer and UBSan.")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
  OUTPUT_VARIABLE pybind11_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# The kernels unroll by hand; GCC's -O3 only makes them spill registers.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O2;-Wall;-Wextra;-Wno-psabi;-ffp-contract=fast;-fno-math-errno>")
include_directories(csrc)
if(TURBKERN_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# On macOS, a second OpenMP runtime beside torch's aborts the process.
if(TURBKERN_OPENMP STREQUAL "ON")
  find_package(OpenMP REQUIRED)
elseif(TURBKERN_OPENMP STREQUAL "AUTO" AND NOT APPLE)
  find_package(OpenMP)
endif()

pybind11_add_module(_C NO_EXTRAS csrc/module.cpp)
target_compile_definitions(_C PRIVATE
  TK_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
  TK_THREADING="$<IF:$<BOOL:${OpenMP_CXX_FOUND}>,OpenMP,std::thread>")
execute_process(COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/turbkern/_sources.py
  OUTPUT_VARIABLE digest OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set_source_files_properties(csrc/module.cpp PROPERTIES COMPILE_DEFINITIONS TK_SOURCES="${digest}")

function(add_cpu_kernels isa)
  add_library(${isa} OBJECT
    csrc/cpu/basis_conv.cpp csrc/cpu/burn_flops.cpp csrc/cpu/factored_sample.cpp csrc/cpu/flow_equations.cpp
    csrc/cpu/resample.cpp csrc/cpu/solve_flow.cpp csrc/cpu/transpose.cpp csrc/cpu/warp.cpp csrc/cpu/warp_sum.cpp)
  target_compile_definitions(${isa} PRIVATE TK_ISA=${isa})
  target_compile_options(${isa} PRIVATE ${ARGN})
  target_link_libraries(${isa} PUBLIC Threads::Threads $<$<BOOL:${OpenMP_CXX_FOUND}>:OpenMP::OpenMP_CXX>)
  target_link_libraries(_C PRIVATE ${isa})
endfunction()

# Oldest first, and no link-time optimisation: the linker keeps the first copy of each standard-library template.
add_cpu_kernels(baseline)
if(TURBKERN_AVX AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_kernels(avx2 -mavx2 -mfma)
  add_cpu_kernels(avx512 -mavx512f -mavx512vl -mavx512dq -mavx512bw -mfma)
  target_compile_definitions(_C PRIVATE TK_X86)
endif()

set(cuda_sources
  csrc/cuda/factored_sample.cu csrc/cuda/flow_equations.cu csrc/cuda/psf_conv.cu csrc/cuda/resample.cu
  csrc/cuda/solve_flow.cu csrc/cuda/warp.cu csrc/cuda/warp_sum.cu)
if(TURBKERN_CUDA STREQUAL "AUTO" AND NOT CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE)  # nvcc may have been installed since the last build.
  include(CheckLanguage)
  check_language(CUDA)
endif()
# The launches, and sm_90, need CUDA 11.8. An older nvcc must not cost the install its CPU kernels.
if(CMAKE_CUDA_COMPILER AND TURBKERN_CUDA MATCHES "^(AUTO|ON)$")
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE banner)
  if(banner MATCHES "release ([0-9]+\\.[0-9]+)" AND CMAKE_MATCH_1 VERSION_LESS 11.8)
    set(complaint "turbkern's CUDA kernels need nvcc 11.8 or later, and ${CMAKE_CUDA_COMPILER} is ${CMAKE_MATCH_1}.")
    if(TURBKERN_CUDA STREQUAL "ON")
      message(FATAL_ERROR "${complaint}")
    endif()
    message(WARNING "${complaint} They are left out.")
    unset(CMAKE_CUDA_COMPILER)
    unset(CMAKE_CUDA_COMPILER CACHE)
  endif()
endif()
if(TURBKERN_CUDA STREQUAL "HOST")
  set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
  target_sources(_C PRIVATE ${cuda_sources})
  target_include_directories(_C PRIVATE csrc/cuda/host)
  target_compile_definitions(_C PRIVATE TK_CUDA_DEVICE="cpu")
elseif(TURBKERN_CUDA STREQUAL "ON" OR (TURBKERN_CUDA STREQUAL "AUTO" AND CMAKE_CUDA_COMPILER))
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)  # Later GPUs compile 90's PTX when they first use it.
  endif()
  enable_language(CUDA)
  target_sources(_C PRIVATE ${cuda_sources})
  set_target_properties(_C PROPERTIES
    CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}" CUDA_RUNTIME_LIBRARY Static CUDA_STANDARD 17)
  target_compile_definitions(_C PRIVATE TK_CUDA_DEVICE="cuda")
endif()
