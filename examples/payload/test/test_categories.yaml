# The same tiers without CTest:
#   proctor run build/scan-test --categories test/test_categories.yaml --tier quick
test_categories:
  quick:
    test_patterns: ["Smoke.*"]
    labels: [quick]
  standard:
    test_patterns: ["Smoke.*", "Small/*"]
    labels: [standard]
  comprehensive:
    test_patterns: ["*"]
    exclude: ["Huge/*"]
    labels: [comprehensive]
  full:
    test_patterns: ["*"]
    labels: [full]

exclude_gpu:
  exclude_gpu_gfx115X:
    test_patterns: ["Huge/*"]
    labels: [full, ex_gpu_gfx115X]

execution_settings:
  default_timeout: 300
