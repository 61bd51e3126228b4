#pragma once

constexpr int OFFSET = 100;
