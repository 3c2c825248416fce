#pragma once

#include <pthread.h>

namespace shapejit::detail {

// This thread's own T, made on first use. Unlike a thread_local object, it can still be used by the destructors of the
// thread's other objects, and by those of static objects.
template <class T>
class PerThread {
 public:
  static T& get() { return own_ != nullptr ? *own_ : make(); }

 private:
  [[gnu::cold, gnu::noinline]] static T& make() {
    static const pthread_key_t key = [] {
      pthread_key_t made{};
      ::pthread_key_create(&made, [](void* ended) {
        own_ = nullptr;
        delete static_cast<T*>(ended);
      });
      return made;
    }();
    own_ = new T;
    ::pthread_setspecific(key, own_);
    return *own_;
  }

  static constinit inline thread_local T* own_ = nullptr;
};

}  // namespace shapejit::detail
