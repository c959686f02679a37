#pragma once

#include <algorithm>
#include <memory>
#include <vector>

// What makes a copy of a state cheap.
namespace oncelog::projector {

// A value that copies of a state share until one of them changes it.
template <class T>
class CopyOnWrite {
 public:
  CopyOnWrite() = default;
  explicit CopyOnWrite(T value) : value_(std::make_shared<T>(std::move(value))) {}
  const T& operator*() const {
    static const T kEmpty;
    return value_ ? *value_ : kEmpty;
  }
  const T* operator->() const { return &**this; }
  T& Edit() {
    if (value_.use_count() != 1) value_ = std::make_shared<T>(**this);
    return *value_;
  }
  bool operator==(const CopyOnWrite& other) const {
    return value_ == other.value_ || **this == *other;
  }

 private:
  std::shared_ptr<T> value_;
};

// A sorted list in pieces, so that a change copies and moves only the piece that it is in.
template <class T>
class SortedList {
 public:
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // Adds the item, or puts it in place of the one that has its `order`.
  template <class Order>
  void Put(T item, Order order) {
    std::vector<Piece>& pieces = pieces_.Edit();
    if (pieces.empty()) pieces.emplace_back();
    const auto piece =
        std::partition_point(pieces.begin(), pieces.end() - 1,
                             [&](const Piece& one) { return order(one->back()) < order(item); });
    std::vector<T>& items = piece->Edit();
    const auto place = std::ranges::lower_bound(items, order(item), {}, order);
    if (place != items.end() && order(*place) == order(item)) {
      *place = std::move(item);
      return;
    }
    items.insert(place, std::move(item));
    ++size_;
    if (items.size() < kPieceMax) return;
    const auto half = items.begin() + kPieceMax / 2;
    Piece later(
        std::vector<T>(std::make_move_iterator(half), std::make_move_iterator(items.end())));
    items.erase(half, items.end());
    pieces.insert(piece + 1, std::move(later));
  }

  // For an item that follows all others.
  void Append(T item) {
    std::vector<Piece>& pieces = pieces_.Edit();
    if (pieces.empty() || pieces.back()->size() == kPieceMax - 1) pieces.emplace_back();
    pieces.back().Edit().push_back(std::move(item));
    ++size_;
  }

  // Valid until the list changes.
  std::vector<const T*> All() const {
    std::vector<const T*> all;
    all.reserve(size_);
    for (const Piece& piece : *pieces_) {
      for (const T& item : *piece) all.push_back(&item);
    }
    return all;
  }

  bool operator==(const SortedList& other) const {
    return std::ranges::equal(All(), other.All(),
                              [](const T* own, const T* its) { return *own == *its; });
  }

 private:
  using Piece = CopyOnWrite<std::vector<T>>;
  static constexpr std::size_t kPieceMax = 64;

  CopyOnWrite<std::vector<Piece>> pieces_;
  std::size_t size_ = 0;
};

}  // namespace oncelog::projector
