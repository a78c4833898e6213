-- Synthetic workers. In a real project this is your own staging model.
select *, ln(wage) as log_wage from sample_wages(5000)
