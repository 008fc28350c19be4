// Lets several threads scatter into one gradient: each gets its own copy, and the copies are added in order.
#pragma once

#include <cstdlib>

#include "cpu/parallel.h"

namespace turbkern::TK_ISA {

// The total is contiguous, (planes, rows, width). A part's copy costs time and memory only for the rows it touches.
template <class T>
class PartialSums {
 public:
  struct alignas(64) Part {
    T* data = nullptr;
    Index low = INT64_MAX, high = -1;

    void touch(Index first_row, Index last_row) { low = std::min(low, first_row), high = std::max(high, last_row); }
  };

  PartialSums(T* total, Index planes, Index rows, Index width, Index parts)
      : planes_(planes), rows_(rows), width_(width), parts_(parts) {
    parts_[0].data = total;
    for (Index i = 1; total && i < parts; ++i) {
      copies_.emplace_back(static_cast<T*>(std::calloc(planes * rows * width, sizeof(T))), &std::free);
      parts_[i].data = copies_.back().get();
      if (!parts_[i].data) throw std::bad_alloc();
    }
  }

  Part& operator[](Index part) { return parts_[part]; }

  void add_up(int threads) {
    if (copies_.empty()) return;
    const Index step = ceil_div(kTaskElements, width_), tasks = ceil_div(planes_ * rows_, step);
    parallel_for(tasks, threads, [&](Index task) {
      for (Index line = task * step; line < std::min((task + 1) * step, planes_ * rows_); ++line) {
        T* total = parts_[0].data + line * width_;
        for (auto part = parts_.begin() + 1; part != parts_.end(); ++part) {
          if (line % rows_ < part->low || line % rows_ > part->high) continue;
          for (Index x = 0; x < width_; x += kLanes<T>) {
            const Index left = width_ - x;
            store(total + x, load(total + x, 1, left) + load(part->data + line * width_ + x, 1, left), left);
          }
        }
      }
    });
  }

 private:
  static constexpr Index kTaskElements = 1 << 15;
  Index planes_, rows_, width_;
  std::vector<Part> parts_;
  std::vector<std::unique_ptr<T, void (*)(void*)>> copies_;
};

}  // namespace turbkern::TK_ISA
