extends: nowhere.yaml
