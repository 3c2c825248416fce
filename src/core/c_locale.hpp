#pragma once

#include <clocale>
#include <new>

namespace shapejit::detail {

// Puts this thread, and no other, in the C locale for a scope. For libraries that ask the locale by themselves.
class CLocale {
 public:
  CLocale() : before_(::uselocale(plain())) {}
  CLocale(const CLocale&) = delete;
  CLocale& operator=(const CLocale&) = delete;
  ~CLocale() { ::uselocale(before_); }

 private:
  static locale_t plain() {
    static const locale_t made = [] {
      locale_t locale = ::newlocale(LC_ALL_MASK, "C", nullptr);
      return locale != nullptr ? locale : throw std::bad_alloc();
    }();
    return made;
  }

  locale_t before_;
};

}  // namespace shapejit::detail
