"""How good a forecaster is. Data flows through the modules in this order:

baselines, vlm, predictions   what the model's rivals say: simple methods, an untuned model, any system's file
contest                       all of those and the model on one period
scores, text, categories      scores of each example
bootstrap, assessment         their averages, with intervals
report, page                  the result as data, text and HTML
paper, tables                 the paper's published rows, and its two tables on your data
metric                        the text scores for Hugging Face's `evaluate`
"""
