.PHONY: data course test-course

data: $(ENV) ## Fill datasets/cache, by download or from the folder that TFLEET_DATA names
	$(VENV)/bin/python datasets/prepare.py

course: data ## Train every course job with tfleet and with stock Keras, and write build/course.md
	$(VENV)/bin/python -m benchmarks.course

# One file alone. wine.csv, line.csv and perceptron.csv need no download.
datasets/cache/%: | $(ENV)
	$(VENV)/bin/python datasets/prepare.py '$*'

test-course: $(ENV) ## Train all course jobs briefly on one and two workers, and query them through the server
	TFLEET_ALL_JOBS=1 $(VENV)/bin/pytest tests/test_course.py
