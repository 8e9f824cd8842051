// Says when the server is away or the session has ended, where Gradio would say only "Error".
{
  const { root, api_prefix, app_id, auth_required } = window.gradio_config;
  const banner = Object.assign(document.createElement("div"), { id: "session", role: "alert" });
  const say = (words) => {
    if (!banner.isConnected || banner.dataset.words !== words) banner.innerHTML = banner.dataset.words = words;
    document.body.append(banner);
  };
  const check = async () => {
    try {
      const ask = (path) => fetch(`${root}${api_prefix}/${path}`, { cache: "no-store" });
      if ((await ask("login_check")).status === 401) {
        say('Your session has ended. <button onclick="location.reload()">Sign in again</button>');
      } else if ((await (await ask("app_id")).json()).app_id !== app_id) {
        location.reload(); // the server was restarted, and the address holds the day, the hazard and the place
      } else {
        banner.remove();
      }
    } catch {
      say("The server does not answer. This page will go on when it is back.");
    }
    setTimeout(check, 2000);
  };
  if (!auth_required) check();
}
