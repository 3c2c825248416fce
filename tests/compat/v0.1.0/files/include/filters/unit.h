constexpr float kUnit = 1;
